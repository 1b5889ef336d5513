import pkgutil
import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def generate():
    return runpy.run_path(str(DOCS / "reference" / "generate.py"))


@pytest.mark.parametrize("file", ["commands.md", "python.md"])
def test_the_reference_is_up_to_date(generate, file):
    written = (DOCS / "reference" / file).read_text(encoding="utf-8")
    assert written == generate["PAGES"][file](), "run: python docs/reference/generate.py"


def test_each_command_is_one_public_function(generate):
    calls = {name: generate["functions_of"](command) for name, command in generate["commands"]()}
    assert {name: functions for name, functions in calls.items() if len(functions) != 1} == {}


def test_the_functions_that_implement_the_papers_exist():
    rows = re.findall(r"^\|[^|]*\|(.*?)\|", (DOCS / "papers.md").read_text(encoding="utf-8"), re.MULTILINE)
    names = [name for row in rows for name in re.findall(r"`([^`]+)`", row)]
    assert len(names) > 40
    for name in names:
        if ".networks." in name:
            continue
        pkgutil.resolve_name(f"coilsight.{name}")


def test_the_networks_that_implement_the_papers_exist():
    pytest.importorskip("torch")
    names = re.findall(r"`([\w.]+\.networks\.\w+)`", (DOCS / "papers.md").read_text(encoding="utf-8"))
    assert names
    for name in names:
        pkgutil.resolve_name(f"coilsight.{name}")
