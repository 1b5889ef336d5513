import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.stores import defect_table, picture

import coilsight
from coilsight import InputError
from coilsight.store.coils import WholeCoil
from coilsight.workflows.claim_pictures import frame_pictures

HOSTILE = "<script>x"


def defects(*rows):
    columns = {"side": pl.String, "class": pl.String, "down_m": pl.Float64, "length_mm": pl.Float64}
    return pl.DataFrame(rows, columns, orient="row").with_columns(coil=pl.lit("A"))


def coils(**changes):
    return pl.DataFrame([{"coil": "A", "length_m": 1000.0, "coverage": 1.0} | changes])


def gaps(*rows):
    columns = {"side": pl.String, "from_m": pl.Float64, "to_m": pl.Float64}
    return pl.DataFrame(rows, columns, orient="row").with_columns(coil=pl.lit("A"))


FAR = defects(("top", "dent", 660, 5))


def test_a_defect_counts_if_any_part_of_it_is_near():
    table = defects(
        ("top", "scratch", 300, 61_000),
        ("top", "scratch", 300, 59_000),
        ("bottom", "hole", 350, 1),
        ("top", "None", 341, 1),
        ("top", "dent", 660, 5),
    )
    result = coilsight.claim(table, coils=coils(), coil="A", at_m=340)
    assert result.defects["defect"].to_list() == [1, 3] and result.candidates.height == 3
    assert (result.nearest["defect"], result.other_end) == (2, (660, 1))
    from_tail = coilsight.claim(table, coils=coils(), coil="A", at_m=340, from_tail=True)
    assert from_tail.finding == "1 defect recorded: 1 dent."


@pytest.mark.parametrize(
    ("tables", "top"),
    [
        ({}, "unknown"),
        ({"coils": coils(sides="bottom")}, "not inspected"),
        ({"coils": coils(coverage=0.98)}, "unknown"),
        ({"coils": coils(coverage=0.98), "gaps": gaps(("top", 0, 5), ("top", 0, 15))}, "unknown"),
        ({"coils": coils(coverage=0.98), "gaps": gaps(("top", 365, 345))}, "5 m not"),
        ({"coils": coils(), "gaps": gaps((None, 100, None))}, "not inspected"),
        ({"coils": coils(), "gaps": gaps(("both", None, None))}, "unknown"),
        ({"coils": coils(length_m=None)}, "inspected"),
        ({"coils": coils(length_m=500.0)}, "inspected"),
        (
            {"coils": coils(), "defects": defects(("top", "hole", None, 1), ("top", "dent", 5, 1))},
            "inspected",
        ),
    ],
)
def test_strip_is_never_called_clean_while_something_is_unknown(tables, top):
    result = coilsight.claim(**{"defects": FAR} | tables, coil="A", at_m=340)
    assert result.sides["top"].startswith(top)
    assert "not known to be clean" in result.finding


def test_gaps_elsewhere_leave_a_stretch_clean():
    elsewhere = gaps(("top", 310, 330), ("bottom", 350, 351))
    result = coilsight.claim(FAR, coils=coils(coverage=0.98), gaps=elsewhere, coil="A", at_m=340)
    assert result.complete and result.gaps.is_empty()


@given(st.lists(st.tuples(st.integers(320, 360), st.integers(1, 8)), max_size=5))
def test_unseen_metres_are_counted_once(spans):
    unseen = len(
        {metre for start, size in spans for metre in range(start, start + size)} & {*range(330, 350)}
    )
    listed = gaps(*(("top", start, start + size) for start, size in spans))
    result = coilsight.claim(FAR, coils=coils(), gaps=listed, coil="A", at_m=340)
    assert result.sides["top"] == {0: "inspected", 20: "not inspected"}.get(
        unseen, f"{unseen} m not inspected"
    )


def test_the_store_gives_the_same_answer_as_the_tables(cli, examples, tmp_path):
    spec, database = examples / "exposed-panels.toml", tmp_path / "line.db"
    coilsight.import_tables(examples / "plant", database, spec=spec)
    for coil, metre in (("K24035", 340), ("K24006", 230)):
        ask = ("claim", "--coil", coil, "--at-m", metre, "--json")
        stored = cli(*ask, "--database", database, "--report", tmp_path / "claim.html")
        assert json.loads(stored.out) == json.loads(cli(*ask, examples / "plant", "--spec", spec).out)


def test_the_stores_latest_passage_is_shown_with_its_pictures(tmp_path):
    facts, page = {"coil": "A", "length_m": 100.0, "sides": "both", "coverage": 1.0}, tmp_path / "claim.html"
    with coilsight.Store(tmp_path / "line.db") as store:
        store.coils.add([WholeCoil(facts, defect_table(9, "A"))])
        store.coils.add([WholeCoil(facts, defect_table(4, "A"), pictures={2: picture(), 3: picture()})])
    result = coilsight.claim(database=tmp_path / "line.db", coil="A", at_m=50, within_m=50, report=page)
    assert result.defects.height == 4 and "2 passages" in result.notes[0]
    assert page.read_text(encoding="utf-8").count("<figure") == 2


def test_pictures_are_cut_from_the_right_frames(tmp_path):
    strip = np.random.default_rng(0).normal(120, 2, (1200, 200)).astype(np.uint8)
    strip[795:805, 60:80] = 40
    (frames := tmp_path / "frames").mkdir()
    for number in (0, 1, 3, 4, 5):
        Image.fromarray(strip[200 * number : 200 * number + 200]).save(frames / f"{number}.png")
    with pytest.warns(UserWarning):
        found = coilsight.inspect(frames, coil=HOSTILE, pixel_size=(1, 1))
    page = tmp_path / "claim.html"
    result = coilsight.claim(found, coil=HOSTILE, at_m=0.7, within_m=0.2, frames=frames, report=page)
    assert HOSTILE not in page.read_text(encoding="utf-8")
    pictures, panels = frame_pictures(result, found.defects, frames)
    grey = pictures[1].grey
    assert grey[len(grey) // 2, grey.shape[1] // 2] < 20 < 100 < grey[0, 0]
    [panel] = panels["top"]
    assert panel.rows == range(500, 900)
    assert not panel.picture.grey[:, :100].any() and panel.picture.grey[70, 300] < panel.picture.grey[20, 300]
    (frames / "5.png").unlink()
    with pytest.raises(InputError, match="do not make coil"):
        frame_pictures(result, found.defects, frames)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coil": "a"}, "no coil 'a'; they have A"),
        ({"at_m": 1020}, "1000 m long"),
        ({"at_m": float("nan")}, "give a metre"),
        ({"within_m": 0}, "above 0"),
        ({"coils": None, "from_tail": True}, "needs the length"),
        ({"database": "line.db"}, "either"),
        ({"report": "defects.csv"}, "ends in .html"),
        ({"defects": defects(("top", "hole", None, 1))}, "--pixel-mm"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        coilsight.claim(**{"defects": FAR, "coils": coils(), "coil": "A", "at_m": 340} | options)
