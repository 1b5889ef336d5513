import pytest

from coilsight import InputError
from coilsight.grading.filters import Bound, OneOf
from coilsight.grading.measures import Measure
from coilsight.grading.spec import Rule
from coilsight.grading.wording import rule_keys
from coilsight.io.specs import read_standard, write_spec


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('measure = "count"', "needs a limit"),
        ('measure = "cuont"\nmax = 1', "'cuont' is not one of count"),
        ('measure = "sum"\nmax = 1', "needs of"),
        ('measure = "count"\nradius_mm = 5\nmax = 1', "takes no radius_mm"),
        ('measure = "count"\nmaks = 1', "unknown key 'rules #1 maks'"),
        ('measure = "count"\nmax = nan', "finite"),
        ('measure = "count"\nwhere = { length_mm = { over = 5 } }\nmax = 1', "unknown key 'over'"),
        ('measure = "count"\nwhere = { length_mm = { above = 5, below = 2 } }\nmax = 1', "no defect has"),
        ('measure = "count"\nwhere = { length_mm = ">5" }\nmax = 1', "above = "),
        ('measure = "count"\nwhere = { class = [] }\nmax = 1', "needs a value"),
        ('measure = "count"\nwhere = { side = "tpo" }\nmax = 1', "not 'tpo'"),
        ('measure = "count"\nwhere = { repeating = "yes" }\nmax = 1', "true or false"),
        ('measure = "count"\nzone = { down_m = [9, 1] }\nmax = 1', "no defect has"),
        ('measure = "count"\nwindow_m = 5\nmin = 1', "only the limit max"),
        ('max = 1\nfail_if_all = [{ measure = "count", max = 1 }]', "stands alone"),
        ("fail_if_any = []", "needs a measure"),
    ],
)
def test_a_rule_that_could_silently_pass_coils_is_refused(tmp_path, rule, message):
    (tmp_path / "spec.toml").write_text(f"[[rules]]\n{rule}\n")
    with pytest.raises(InputError, match=message):
        read_standard(tmp_path / "spec.toml")


def test_an_empty_file_is_no_specification(tmp_path):
    (tmp_path / "spec.toml").touch()
    with pytest.raises(InputError, match="needs"):
        read_standard(tmp_path / "spec.toml")


def test_every_measure_survives_being_written(examples, tmp_path):
    spec = read_standard(examples / "every-measure.toml")
    keys = [rule_keys(measure, spec.position, max=1) for measure in spec.measures()]
    write_spec(tmp_path / "again.toml", {"name": 'a "b"\n钢', "rules": keys}, ["two\nlines"])
    again = read_standard(tmp_path / "again.toml")
    assert again.name == 'a "b"\n钢'
    assert [set(each.where) for each in again.measures()] == [set(each.where) for each in spec.measures()]
    assert [each._replace(where=()) for each in again.measures()] == [
        each._replace(where=()) for each in spec.measures()
    ]


def test_lengths_may_go_without_units():
    assert Rule(measure="cluster", radius=2, max=1).taken == Rule(measure="cluster", radius_mm=2, max=1).taken


def test_repeated_conditions_are_written_as_the_tighter_one():
    where = (
        Bound("a", "above", 5),
        Bound("a", "above", 2),
        OneOf("class", ("x",)),
        OneOf("class", ("x", "y")),
    )
    assert rule_keys(Measure("count", where), ())["where"] == {"a": {"above": 5}, "class": ["x"]}
