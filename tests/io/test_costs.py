import numpy as np
import pytest

from coilsight.errors import InputError
from coilsight.io.costs import read_costs, write_costs, write_starter

PAPER_TEST_SET = {
    "pinch_mark": 5,
    "skin_lamination": 333,
    "fold": 11,
    "coil_break": 263,
    "spot": 65,
    "shoe_mark": 101,
    "fleck_scale": 11,
    "rinsing_stain": 129,
}


def test_the_example_gives_the_papers_table_and_references(examples):
    costs = read_costs(examples / "pickling-line-costs.toml")
    true = costs.codes(["pinch_mark", "fold", "spot"])
    decided = costs.codes(["pinch_mark", "skin_lamination", "shoe_mark"])
    table_4 = [[0, 0.25, 1], [1.56e-4, 2.44e-8, 0.5], [7.81e-5, 3.91e-5, 1.22e-8]]
    np.testing.assert_allclose(costs.values[np.ix_(true, decided)], table_4, rtol=2e-3)
    assert not costs.values.diagonal().any()
    truth = np.repeat(list(PAPER_TEST_SET), list(PAPER_TEST_SET.values()))
    assert round(costs.maximal(truth), 2) == 177.04
    assert round(costs.random(truth), 2) == 110.96
    assert costs.best_constant(truth) == ("pinch_mark", pytest.approx(0.098, abs=5e-4))


def test_money_is_matched_by_label(tmp_path):
    (tmp_path / "c.csv").write_text("Costs in EUR;;\n;NONE;Hole ;Remarks\nhole;200,5;;scrap\nnone;0;5;\n")
    costs = read_costs(tmp_path / "c.csv")
    assert costs.classes == ("hole", "none")
    assert costs.values.tolist() == [[0, 200.5], [5, 0]]


@pytest.mark.parametrize("name", ["neu-costs.csv", "pickling-line-costs.toml"])
def test_a_written_matrix_reads_back(tmp_path, examples, name):
    costs = read_costs(examples / name)
    write_costs(costs, tmp_path / "m.csv")
    assert (read_costs(tmp_path / "m.csv").values == costs.values).all()


@pytest.mark.parametrize("name", ["c.toml", "c.csv"])
@pytest.mark.parametrize("classes", [["none", "hole"], ["a", 'b "x"', "=c"], list("abcdefg")])
def test_a_starter_is_valid(tmp_path, name, classes):
    write_starter(classes, tmp_path / name)
    assert sorted(read_costs(tmp_path / name).classes) == sorted(classes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha = 0.5", "alpha = 2", "alpha must be above 0 and at most 1, not 2"),
        ("alpha", "alfa", "unknown key 'alfa'"),
        ('"fold"', '"Spot"', "'spot' is in both 'risky' and 'harmless'"),
        ('"fold"', '"none"', "'none' is no defect"),
        ('["pinch_mark"]', "[]", "'damaging' needs a list"),
        ("risky = 3, ", "", "no rank for 'damaging' decided as 'risky'"),
        ("risky = 3", "riksy = 3", "names 'riksy'"),
        ("risky = 3", "risky = 0", "rank 0"),
        ("harmless = 8", "harmless = 9", "skips rank 8"),
        ("[7, 8]", "[7]", "rank 8 is in 0 groups"),
        ("[7, 8]", "[7, 8, 9]", "rank 9, which"),
        ("3], [4", "4], [3", "runs of ranks"),
    ],
)
def test_an_inconsistent_ranking_is_explained(tmp_path, examples, old, new, message):
    (tmp_path / "c.toml").write_text((examples / "pickling-line-costs.toml").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"c.toml.*{message}"):
        read_costs(tmp_path / "c.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,a,b\na,0,1\nc,1,0", "'b' is not in the first column"),
        ("x,a,b\na,0,1\nb,1,0\nc,1,1", "'c' is not in the header"),
        ("x,a,b\na,0,1\nb,1,0\nB,1,0", "listed twice"),
        ("x,a,b\na,0,\nb,1,0", "no cost for 'a' decided as 'b'"),
        ("x,a,b\na,0,-1\nb,1,0", "costs -1"),
        ("x,a,b\na,0,much\nb,1,0", "line 2, column 'b'"),
        ("decided \\ true,a,b\na,0,1\nb,2,0", "true class in rows"),
    ],
)
def test_an_inconsistent_money_table_is_explained(tmp_path, text, message):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_costs(tmp_path / "c.csv")
