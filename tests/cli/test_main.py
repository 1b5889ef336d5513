import inspect
import typing
from collections import defaultdict

import pytest
import typer

from coilsight.cli.main import app


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def options(command):
    return [parameter for parameter in command.params if parameter.param_type_name == "option"]


def kind_of(hint):
    """The type of one value, whether or not it is optional, repeated or from a list of choices."""
    while typing.get_args(hint):
        hint = typing.get_args(hint)[0]
    return str if issubclass(hint, str) else hint


def test_every_command_has_json_a_whole_summary_and_help_on_each_option():
    for name, command in commands():
        assert any("--json" in option.opts for option in options(command)), name
        assert not command.get_short_help_str(62).endswith("..."), name
        assert all(parameter.help for parameter in command.params), name


def test_an_option_takes_the_same_kind_of_value_in_every_command():
    kinds = defaultdict(set)
    for _, command in commands():
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        for option in options(command):
            kinds[option.opts[0]].add(kind_of(hints[option.name]))
    assert {flag: found for flag, found in kinds.items() if len(found) > 1} == {}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("grade", "Missing argument 'DEFECTS'; see coilsight grade --help"),
        ("gade", "No such command"),
        ("rolls a.csv --lane-mm wide", "--lane-mm"),
        ("simulate plant -o x --seed 99999999999", "--seed"),
        ("evaluate a.csv --report a.csv", "ends in .html"),
    ],
)
def test_a_wrong_command_line_gets_one_line(cli, command, message):
    result = cli(*command.split())
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err


def test_no_command_lists_them(cli):
    assert "learn-spec" in cli().err and "prune" in cli("store").err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            "grade {plant} --spec {plant}/structural.toml -o v.csv --report mine.csv/v.html",
            "mine.csv is a file",
        ),
        ("learn-spec {plant} --verdicts {plant}/verdicts.csv -o mine.csv", "the name of a table"),
        ("costs new.toml --classes a,b -o matrix.xlsx", "written as .csv"),
        ("simulate plant --count 2 -o mine.csv", "mine.csv is a file"),
        ("store export -o march --since 2026", "--since"),
    ],
)
def test_nothing_is_written_unless_all_of_it_can_be(cli, examples, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "mine.csv").write_text("mine")
    result = cli(*(word.format(plant=examples / "plant") for word in command.split()))
    assert result.code == 2 and message in result.err
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
