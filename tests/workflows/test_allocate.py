import json

import polars as pl
import pytest
from support.coils import coils, defects

from coilsight import InputError, allocate, grade, read_table
from coilsight.io.specs import write_spec

ORDER = {"order": "O1", "spec": "strict.toml", "tonnes": 100.0, "price_per_t": 1000.0}


@pytest.fixture
def run(tmp_path):
    """Allocate under orders that change some cells of an ordinary one."""
    holes = {"name": "No holes", "measure": "count", "where": {"class": "hole"}, "max": 0}
    write_spec(tmp_path / "strict.toml", {"other_classes": ["stain"], "rules": [holes]})
    write_spec(tmp_path / "any.toml", {"name": "Anything", "rules": []})
    (tmp_path / "wary.csv").write_text("true,hole,stain\nhole,0,50\nstain,1,0\n")

    def allocated(table, listed, *orders, **options):
        pl.DataFrame([ORDER | order for order in orders]).write_csv(tmp_path / "orders.csv")
        listed = coils(*({"weight_t": 20.0} | coil for coil in listed))
        return allocate(table, tmp_path / "orders.csv", coils=listed, **options)

    return allocated


def test_the_good_coil_is_kept_for_the_order_that_needs_it(run):
    orders = (
        {"order": "low", "spec": "any.toml", "tonnes": 20, "price_per_t": 600},
        {"order": "high", "tonnes": 20},
    )
    result = run(defects({"coil": "B", "class": "hole"}), [{}, {"coil": "B"}], *orders)
    assert result.table.select("coil", "order", "value").rows() == [
        ("A", "high", 20_000),
        ("B", "low", 12_000),
    ]
    assert (result.value, result.first_fit_value, result.gap) == (32_000, 12_000, pytest.approx(0))


@pytest.mark.parametrize(
    ("coil", "order", "reason"),
    [
        ({"coverage": 0.5}, {"spec": "any.toml"}, "held for O1: coverage 50%"),
        ({"sides": "top"}, {}, "held for O1: the bottom side"),
        ({}, {"Min width [mm]": 1300}, "width_mm too low"),
        ({"thickness_mm": None}, {"max_thickness_mm": 2}, "thickness_mm unknown"),
        ({"grade": "DC01"}, {"grade": "DC04|DX54"}, "another grade"),
        ({"weight_t": None}, {}, "weight_t unknown"),
        ({}, {"tonnes": 19}, "heavier than the order"),
        ({}, {"max_risk": 0.05}, "its risk is unknown"),
    ],
)
def test_an_unplaced_coil_gets_its_reason(run, coil, order, reason):
    row = run(defects({}), [coil], order).table.row(0, named=True)
    assert row["order"] is None and reason in row["reason"]


def test_a_full_order_and_a_failed_coil_are_told_apart(run):
    listed = [{}, {"coil": "B", "weight_t": 25.0}, {"coil": "C"}]
    reasons = run(defects({"coil": "C", "class": "hole"}), listed, {"tonnes": 30}).table["reason"]
    assert reasons[0].startswith("no room left") and reasons[2].startswith("fails for O1: No holes")


def test_risk_lowers_the_value_and_is_limited(run):
    table = defects({}).with_columns(p_hole=0.1, p_stain=0.9)
    assert run(table, [{}], {"max_risk": 0.1}).table.row(0)[1:4] == (
        "O1",
        pytest.approx(18_000),
        pytest.approx(0.1),
    )
    assert "risk is 10%, above" in run(table, [{}], {}, max_risk=0.05).table["reason"][0]


def test_an_orders_own_costs_decide_the_classes_again(run):
    table = defects({}).with_columns(p_hole=0.1, p_stain=0.9)
    assert "No holes" in run(table, [{}], {"costs": "wary.csv"}).table["reason"][0]
    assert (
        run(table, [{}], {"costs": "wary.csv"}, {"order": "O2", "price_per_t": 1}).table["order"][0] == "O2"
    )


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"spec": "lost.toml"}, "lost.toml"),
        ({"tonnes": None}, "needs a 'tonnes'"),
        ({"max_risk": 5}, "0.05 for 5%"),
        ({"min_widht_mm": 900}, "no column 'widht_mm'.*nearest is 'width_mm'"),
        ({"Width min [mm]": 900}, "'width_min_mm' is not checked"),
        ({"costs": "wary.csv"}, "needs p_<class>"),
    ],
)
def test_orders_that_cannot_be_checked_are_refused(run, order, message):
    with pytest.raises(InputError, match=message):
        run(defects({}), [{}], order)


def test_the_command_places_only_passed_coils_within_the_tonnes(cli, examples, tmp_path):
    plant = examples / "plant"
    done = cli("allocate", plant, "--orders", plant / "orders.csv", "-o", tmp_path / "a.csv", "--json")
    table, result = read_table(tmp_path / "a.csv"), json.loads(done.out)
    assert table.columns == ["coil", "order", "value", "risk", "reason"] and not table["reason"].null_count()
    assert result["gain_over_first_fit"] > 0 and all(
        0 < row["placed_t"] <= row["tonnes"] for row in result["orders"]
    )
    verdicts = grade(plant, examples / "exposed-panels.toml").verdicts["verdict"]
    assert set(verdicts.filter(table["order"].is_in(["A5002", "A5003"]))) == {"pass"}


def test_an_ordered_size_that_is_no_limit_is_pointed_out(run):
    with pytest.warns(UserWarning, match="'width_mm' is not checked"):
        run(defects({}), [{}], {"width_mm": 1500})


def test_only_the_rejects_are_placed(examples):
    plant = examples / "plant"
    verdicts = pl.DataFrame(
        {"coil": ["K24002", "K24003", "K24009", "X"], "verdict": ["pass", "fail", "hold", "fail"]}
    )
    with pytest.warns(UserWarning, match="left out: X"):
        table = allocate(plant, plant / "orders.csv", rejects=verdicts).table
    assert table.select("coil", "order").rows() == [("K24003", "A5001"), ("K24009", None)]
    assert allocate(plant, plant / "orders.csv", rejects=verdicts.head(1)).table.is_empty()
