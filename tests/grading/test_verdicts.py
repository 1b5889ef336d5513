import numpy as np
import polars as pl
import pytest
from support.coils import coils, defects, spec, verdict

from coilsight import CostMatrix, InputError, grade
from coilsight.grading.classes import decide_again
from coilsight.io.specs import read_standard
from coilsight.recognition.decision import Decision

HOLE = {"class": "hole"}
NO_HOLES = {"name": "No holes", "measure": "count", "where": HOLE, "max": 0}
LONG = {"measure": "count", "where": {"length_mm": {"above": 50}}, "max": 1}
CROP = {"head_m": 20, "tail_m": 20, "edge_mm": 15}
KNOWN = {"other_classes": ["stain"]}


@pytest.fixture(scope="module")
def panels(examples):
    return read_standard(examples / "exposed-panels.toml")


def slivers(*places):
    return [{"class": "sliver", "down_m": float(place)} for place in places]


def test_a_failure_gives_the_rule_value_limit_place_and_defects(panels):
    table = defects(*slivers(100, 480, 530, 580), {}).with_columns(defect=pl.Series([7, 8, 9, 10, 11]))
    result = grade(table, panels, coils=coils())
    (finding,) = result.summary()["findings"]
    assert (finding["rule"], finding["value"], finding["limit"]) == ("Long slivers on the exposed side", 3, 2)
    assert (finding["from_m"], finding["to_m"], finding["defects"]) == (480, 580, [8, 9, 10])
    assert result.verdicts["reason"][0].endswith("is 3 (max 2) at 480 to 580 m, defects 8, 9, 10")
    assert verdict(defects(*slivers(100, 480, 530, 580.01)), panels)["verdict"] == "pass"


def test_a_clean_coil_passes_with_no_risk_stated(panels):
    row = verdict(defects(), panels)
    assert (row["verdict"], row["risk"]) == ("pass", None)


@pytest.mark.parametrize(
    ("rows", "coil", "reason"),
    [
        ([], {"coverage": 0.98}, "coverage 98% is below 99%"),
        ([], {"coverage": None}, "coverage is unknown"),
        ([], {"sides": "top"}, "bottom side was not inspected"),
        ([], {"sides": None}, "sides are unknown"),
        ([{"cross_mm": -300.0}], {}, "cross_mm -300 lies outside"),
        ([{"cross_mm": 1300.0}], {}, "cross_mm 1300 lies outside"),
        ([{"down_m": 500_000.0}], {}, "down_m 500000 lies outside"),
        ([HOLE | {"down_m": 500_000.0}], {}, "lies outside"),
        ([*slivers(500, 510), {"class": "sliver", "length_mm": None}], {}, "length_mm is unknown"),
        ([*slivers(500, 510), {"class": "sliver", "length_mm": -1.0}], {}, "length_mm is unknown"),
        ([*slivers(500, 510), {"class": "sliver", "side": None}], {}, "side is unknown"),
        ([{"class": None}], {}, "class is unknown"),
        ([{"area_mm2": None}], {}, "area_mm2 is unknown"),
        ([{"area_mm2": float("nan")}], {}, "area_mm2 is unknown"),
        ([HOLE | {"down_m": 10.0, "length_mm": None}], {}, "lies in cropped strip is unknown"),
        ([HOLE], {"length_m": None}, "the coil's size"),
    ],
)
def test_doubt_holds_a_coil(panels, rows, coil, reason):
    row = verdict(defects(*rows), panels, coil)
    assert (row["verdict"], row["risk"]) == ("hold", None)
    assert reason in row["reason"]


def test_an_empty_cell_that_cannot_matter_holds_nothing(panels):
    assert (
        verdict(defects({"class": "sliver", "length_mm": None}, {"down_m": None}), panels)["verdict"]
        == "pass"
    )


@pytest.mark.parametrize("coil", [{"coverage": None}, {"coverage": 0.5}, {"sides": "top"}])
def test_a_surely_broken_rule_fails_despite_doubt(panels, coil):
    assert verdict(defects(HOLE, {"area_mm2": None}, {"cross_mm": -300.0}), panels, coil)["verdict"] == "fail"


def test_unseen_strip_could_still_lower_a_mean():
    mean = spec({"measure": "mean", "of": "area_mm2", "max": 10})
    assert [verdict(defects({}), mean, {"coverage": share})["verdict"] for share in (1.0, 0.5)] == [
        "fail",
        "hold",
    ]


def test_only_the_sides_that_rules_concern_must_be_inspected():
    for standard in (spec(LONG | {"where": {"side": "top"}}), spec(LONG, sides=["top"])):
        found = [verdict(defects({}), standard, {"sides": side})["verdict"] for side in ("top", "bottom")]
        assert found == ["pass", "hold"]


def test_a_finding_on_both_sides_counts_for_either():
    rule = {"measure": "count", "where": {"side": "bottom"}, "max": 0}
    assert verdict(defects({"side": "both"}), spec(rule))["verdict"] == "fail"


def test_assuming_inspection_covers_unknown_coverage_only_and_says_so():
    row = grade(defects({}), spec(LONG), assume_inspected=True).verdicts.row(0, named=True)
    assert row["verdict"] == "pass" and "assumed inspected" in row["reason"]
    assert verdict(defects(), spec(LONG), {"coverage": 0.5}, assume_inspected=True)["verdict"] == "hold"
    gaps = pl.DataFrame({"coil": ["A"], "from_m": [0.0], "to_m": [300.0]})
    assert (
        verdict(defects(), spec(LONG), {"coverage": None}, gaps=gaps, assume_inspected=True)["verdict"]
        == "hold"
    )


@pytest.mark.parametrize(
    ("spans", "outcome"),
    [
        ([("top", 10, 15)], "pass"),
        ([("top", 10, 15.1)], "hold"),
        ([("top", 10, 13), ("top", 13, 16)], "hold"),
        ([("top", 10, 13), ("bottom", 13, 16)], "pass"),
        ([("top", None, None)], "hold"),
    ],
)
def test_gaps_that_touch_are_one_gap(spans, outcome):
    schema = {"side": pl.String, "from_m": pl.Float64, "to_m": pl.Float64}
    gaps = pl.DataFrame(spans, schema, orient="row").with_columns(coil=pl.lit("A"))
    assert verdict(defects(), spec(LONG, max_gap_m=5), gaps=gaps)["verdict"] == outcome


def test_without_a_gap_table_the_coverage_must_rule_out_a_long_gap():
    found = [
        verdict(defects(), spec(LONG, max_gap_m=5), {"coverage": share})["verdict"]
        for share in (0.996, 0.992)
    ]
    assert found == ["pass", "hold"]


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ({"down_m": 19.99}, "pass"),
        ({"down_m": 19.999}, "fail"),
        ({"down_m": 10.0, "length_mm": 30_000.0}, "fail"),
        ({"down_m": 990.0}, "pass"),
        ({"cross_mm": 13.0}, "pass"),
        ({"cross_mm": 14.0}, "fail"),
        ({"cross_mm": 1190.0}, "pass"),
        ({"cross_mm": 1190.0, "down_m": None}, "pass"),
        ({"length_mm": None}, "fail"),
    ],
)
def test_a_defect_is_ignored_only_if_all_of_it_is_cropped(cells, outcome):
    row = verdict(defects(HOLE | cells), spec(NO_HOLES, ignore=CROP))
    assert (row["verdict"], row["ignored"]) == (outcome, outcome == "pass")
    assert ("1 defect in cropped strip ignored" in row["reason"]) == (outcome == "pass")


def test_a_size_column_that_is_absent_counts_as_zero():
    table = defects(HOLE | {"down_m": 19.999}).drop("length_mm", "width_mm")
    assert verdict(table, spec(NO_HOLES, ignore=CROP))["verdict"] == "pass"


def test_positions_that_are_wrong_on_most_coils_are_trusted_on_none():
    rows = [{"coil": name, "cross_mm": -200.0} for name in "BCDE"]
    listed = coils(*({"coil": name} for name in "ABCDE"))
    with pytest.warns(UserWarning, match="cross_mm lies outside 4 coils"):
        result = grade(defects(HOLE | {"cross_mm": 5.0}, *rows), spec(NO_HOLES, ignore=CROP), coils=listed)
    assert result.verdicts["verdict"].to_list() == ["hold"] * 5


def test_a_column_that_the_table_lacks_holds_and_warns():
    with pytest.warns(UserWarning, match="no column 'length_mm'"):
        assert verdict(defects({}, {}).drop("length_mm"), spec(LONG))["verdict"] == "hold"


def test_candidates_that_are_no_defect_do_not_count():
    assert verdict(defects({"class": "None"}), spec({"measure": "count", "max": 0}))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("rows", "both", "either"),
    [
        ([HOLE], "pass", "fail"),
        ([HOLE | {"length_mm": 60.0}] * 2, "fail", "fail"),
        ([HOLE | {"length_mm": None}] * 2, "hold", "fail"),
        ([{"length_mm": None}] * 2, "pass", "hold"),
    ],
)
def test_and_and_or_combine_three_outcomes(rows, both, either):
    standards = [spec({key: [NO_HOLES, LONG]}, **KNOWN) for key in ("fail_if_all", "fail_if_any")]
    assert [verdict(defects(*rows), standard)["verdict"] for standard in standards] == [both, either]


def test_a_sum_exactly_on_its_limit_passes():
    table = defects({"area_mm2": 0.1}, {"area_mm2": 0.2})
    assert verdict(table, spec({"measure": "sum", "of": "area_mm2", "max": 0.3}))["verdict"] == "pass"


def test_a_capped_search_says_at_least():
    lane = defects(*({"down_m": 100 + step / 20} for step in range(500)))
    rule = {"measure": "chain", "step_mm": 70, "tolerance_mm": 5, "max": 5}
    assert "is at least " in verdict(lane, spec(rule))["reason"]


def test_a_running_coil_fails_only_when_nothing_can_save_it():
    standard = spec(NO_HOLES, {"measure": "density", "per": "m", "max": 0.001}, ignore=CROP, **KNOWN)
    tables = [defects(), defects({}, {}), defects(HOLE | {"down_m": 990.0}), defects(HOLE)]
    assert [verdict(table, standard, running=True)["verdict"] for table in tables] == [
        "hold",
        "hold",
        "hold",
        "fail",
    ]


def test_class_names_match_in_any_case_and_strangers_stop_the_run():
    assert verdict(defects({"class": "Hole "}), spec(NO_HOLES))["verdict"] == "fail"
    table = defects({"class": "Loch"})
    with pytest.raises(InputError, match=r"hole.*loch.*--alias.*other_classes"):
        verdict(table, spec(NO_HOLES))
    assert verdict(table, spec(NO_HOLES), aliases=["Loch=hole"])["verdict"] == "fail"
    assert verdict(table, spec(NO_HOLES, other_classes=["Loch"]))["verdict"] == "pass"
    assert verdict(table.with_columns(p_hole=0.0, p_Loch=1.0), spec(NO_HOLES))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("ours", "theirs"), [("00470", "470"), ("c12", "C12"), ("C 12", "C12"), ("C12", "C12 ")]
)
def test_respelled_ids_stop_the_join(ours, theirs):
    with pytest.raises(InputError, match="differ only by leading zeros, case or spaces"):
        grade(defects(HOLE | {"coil": theirs}), spec(NO_HOLES), coils=coils({"coil": ours}))
    gaps = pl.DataFrame({"coil": [theirs], "from_m": [0.0], "to_m": [90.0]})
    with pytest.raises(InputError, match="differ only"):
        grade(defects(), spec(NO_HOLES), coils=coils({"coil": ours}), gaps=gaps)


def test_unmatched_ids_are_reported_both_ways():
    with pytest.warns(UserWarning, match="not listed as coils: B"):
        summary = grade(defects({"coil": "B"}), spec(LONG), coils=coils()).summary()
    assert (summary["not_in_coil_table"], summary["without_defects"]) == (["B"], ["A"])
    assert [row["verdict"] for row in summary["verdicts"]] == ["pass", "hold"]


@pytest.mark.parametrize(
    ("rows", "listed", "message"),
    [
        ([{"coil": None}], [{}], "has no coil"),
        ([{"side": "oben"}], [{}], "'oben'.*not top, bottom or both"),
        ([], [{"coverage": 98.0}], "coverage 98"),
        ([], [{}, {"coverage": 0.5}], "different rows"),
        ([{"coil": name} for name in "XYZ"], [{}], "would all look clean"),
    ],
)
def test_tables_that_cannot_be_trusted_are_refused(rows, listed, message):
    with pytest.raises(InputError, match=message):
        grade(defects(*rows), spec(LONG), coils=coils(*listed))


def test_pandas_tables_work_too(panels):
    import pandas as pd

    table = pd.DataFrame(defects(HOLE, {"area_mm2": None}).rename(str.upper).to_dicts())
    assert grade(table, panels, coils=pd.DataFrame(coils().to_dicts())).verdicts["verdict"].to_list() == [
        "fail"
    ]


def test_positions_across_in_metres_are_not_cropped_as_edge(panels):
    table = defects(*({**HOLE, "cross_mm": metres} for metres in (0.2, 0.45, 0.6, 1.1)))
    with pytest.warns(UserWarning, match="as if it were in metres"):
        assert verdict(table, panels)["verdict"] == "hold"
    at_the_edge = defects(*({**HOLE, "cross_mm": mm} for mm in (0.2, 0.45, 0.6, 5.0)))
    assert verdict(at_the_edge, panels)["verdict"] == "pass"


@pytest.mark.parametrize(("to_m", "expected"), [(30.0, "pass"), (400.0, "hold")])
def test_gaps_that_rule_out_the_stated_coverage_hold_the_coil(to_m, expected):
    gaps = pl.DataFrame({"coil": ["A"], "side": "top", "from_m": 0.0, "to_m": to_m})
    assert verdict(defects({}), spec(NO_HOLES, **KNOWN), gaps=gaps)["verdict"] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"period_mm": 1800.0}, "fail"),
        ({"repeating": "Yes"}, "fail"),
        ({"period_mm": 0.0, "repeating": "no"}, "pass"),
    ],
)
def test_a_train_that_another_system_reports_as_one_row_repeats(cells, expected):
    rule = {"measure": "count", "where": {"repeating": True}, "max": 0}
    assert verdict(defects(cells), spec(rule))["verdict"] == expected


def test_deciding_again_gives_the_confidence_of_the_new_class():
    table = defects({"confidence": 0.7, "p_stain": 0.7, "p_hole": 0.3})
    decided = decide_again(table, CostMatrix(["stain", "hole"], [[0, 1], [50, 0]]))
    assert decided.select("class", "confidence").row(0) == ("hole", 0.3)


@pytest.mark.parametrize("respelled", ["470.0", "470,00", "'00470"])
def test_an_id_that_a_spreadsheet_respelled_does_not_leave_its_coil_clean(respelled):
    with pytest.raises(InputError, match="differ only"):
        grade(defects({**HOLE, "coil": respelled}), spec(NO_HOLES), coils=coils({"coil": "470"}))


@pytest.mark.parametrize("slip", [{"max": True}, {"where": {"depth": float("nan")}}])
def test_a_rule_with_something_else_for_a_number_is_refused(slip):
    with pytest.raises(ValueError, match=r"valid number|needs a value"):
        spec(NO_HOLES | slip)


def test_one_table_cannot_split_a_coil_by_a_decimal_point():
    with pytest.raises(InputError, match=r"both the coils '470' and '470\.0'"):
        grade(defects({"coil": "470"}, {"coil": "470.0"}), spec(LONG), assume_inspected=True)


def test_a_gap_table_that_leaves_a_coil_out_does_not_explain_its_coverage():
    gaps = pl.DataFrame({"coil": ["B"], "from_m": [0.0], "to_m": [4.0]})
    listed = coils({"coverage": 0.992}, {"coil": "B", "coverage": 0.996}, {"coil": "C"})
    graded = grade(defects(), spec(LONG, max_gap_m=5), coils=listed, gaps=gaps)
    assert graded.verdicts["verdict"].to_list() == ["hold", "pass", "pass"]


@pytest.mark.parametrize(
    ("where", "cells", "message"),
    [
        (HOLE, {"p_stain": 1.0}, "model has no class hole"),
        ({"severity": "high"}, {"severity": "Hoch"}, "no defect has the severity high; the table has hoch"),
    ],
)
def test_a_rule_that_the_table_could_never_break_is_pointed_out(where, cells, message):
    with pytest.warns(UserWarning, match=message):
        verdict(defects(cells), spec({"measure": "count", "where": where, "max": 0}, **KNOWN))


def test_a_back_lit_hole_stays_one_under_a_model_that_has_no_holes():
    trained = Decision.fit(["none", "stain"], np.eye(2), np.arange(2))
    table = defects({**HOLE, "p_none": 0.0, "p_stain": 0.0, "p_hole": 1.0})
    costs = CostMatrix.uniform(["none", "stain", "hole"])
    assert decide_again(table, costs, trained)["class"].to_list() == ["hole"]
