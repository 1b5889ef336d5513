import polars as pl
import pytest
from support.coils import coils, defects, spec, verdict

from coilsight import grade, learn_spec

HOLES = {"measure": "count", "where": {"class": "hole"}}


def seen(side, **cells):
    return {"class": "hole", "side": side, "camera": side, **cells}


def holes_counted(table):
    listed = coils(*({"coil": name} for name in table["coil"].unique(maintain_order=True)))
    return grade(table, spec(HOLES | {"max": 0}), coils=listed).findings["value"].to_list()


@pytest.mark.parametrize(
    ("rows", "counts"),
    [
        ([seen("top"), seen("bottom", down_m=500.01), seen("both", cross_mm=604.0)], [1]),
        ([seen("top"), seen("bottom")], [1]),
        ([seen("top"), seen("bottom", cross_mm=630.0)], [2]),
        ([seen("top"), seen("top", cross_mm=605.0), seen("both")], [2]),
        ([seen(side, cross_mm=at) for side in ("top", "bottom", "both") for at in (600.0, 608.0)], [2]),
        ([seen("top"), seen("bottom", cross_mm=None)], [2]),
        ([seen("top"), seen("bottom", coil="B")], [1, 1]),
    ],
)
def test_a_hole_counts_once_however_many_cameras_see_it(rows, counts):
    assert holes_counted(defects(*rows)) == holes_counted(defects(*rows[::-1])) == counts


def test_other_classes_and_tables_without_cameras_are_left_alone():
    pair = defects(seen("top"), seen("bottom"))
    assert holes_counted(pair.drop("camera")) == [2]
    assert verdict(pair.with_columns(pl.lit("stain").alias("class")), spec())["defects"] == 2


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"side": "top"}, "fail"),
        ({"side": "bottom"}, "fail"),
        ({"length_mm": {"above": 11}}, "fail"),
        ({"confidence": {"above": 0.8}}, "fail"),
        ({"camera": "top"}, "hold"),
    ],
)
def test_joining_hides_no_sighting_from_a_rule(where, expected):
    table = defects(seen("top", length_mm=12.0, confidence=0.6), seen("bottom", confidence=0.9))
    assert verdict(table, spec({"measure": "count", "where": where, "max": 0}))["verdict"] == expected


def test_a_model_learned_from_joined_holes_knows_their_side():
    names = [f"C{number}" for number in range(20)]
    rows = [{"coil": name, "camera": "top", "down_m": 100.0} for name in names]
    rows += [seen(side, coil=name) for name in names[:10] for side in ("top", "bottom")]
    table, listed = defects(*rows), coils(*({"coil": name} for name in names))
    verdicts = pl.DataFrame({"coil": names, "verdict": ["fail"] * 10 + ["pass"] * 10})
    model = learn_spec(table, verdicts, coils=listed, method="linear").spec
    assert grade(table, model, coils=listed).verdicts["verdict"].equals(verdicts["verdict"])
