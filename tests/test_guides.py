"""Runs the tutorial and the task guides as they are written.

Every `sh` block is run. Every line of a `text` block must be in the output of the block before it, with any
spacing, and with anything in place of an ellipsis.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
INDEX = DOCS / "guides/README.md"
PAGES = [DOCS / "tutorial.md", *sorted(set(INDEX.parent.glob("*.md")) - {INDEX})]


def text_of(page):
    return page.read_text(encoding="utf-8")


def with_those_it_continues(page):
    earlier = re.search(r"This continues from \[.*?\]\((.*?)\)", text_of(page))
    return [*with_those_it_continues(page.parent / earlier[1]), page] if earlier else [page]


CONTINUED = {earlier for page in PAGES for earlier in with_those_it_continues(page)[:-1]}


def commands(block):
    """Each line, joined with its continuations and its here-document."""
    return re.findall(r"(?m)^(?:.*<<'END'\n(?s:.*?)^END$|.+)", block.replace("\\\n", ""))


def run(command, cli):
    if not command.startswith("coilsight "):
        subprocess.run(["sh", "-c", command], check=True)
        return ""
    result = cli(*shlex.split(command)[1:])
    assert result.code == 0, f"{command}\n{result.err}"
    return result.err + result.out


def shows(output, line):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("…"))
    return any(re.search(pattern, " ".join(printed.split())) for printed in output.splitlines())


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize(
    "last", [page for page in PAGES if page not in CONTINUED], ids=lambda page: page.stem
)
def test_the_commands_give_what_the_page_says(last, cli, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for page in with_those_it_continues(last):
        blocks = re.findall(r"(?ms)^```(sh|text)\n(.*?)^```", text_of(page))
        assert {kind for kind, _ in blocks} == {"sh", "text"}
        output = ""
        for kind, block in blocks:
            if kind == "sh":
                output = "".join(run(command, cli) for command in commands(block))
            else:
                missing = [line for line in block.splitlines() if not shows(output, line)]
                assert not missing, f"{page.name} promises {missing}, but the output is:\n{output}"
        named = set(re.findall(r"`(out/[^`]+)`", text_of(page)))
        assert {name for name in named if not Path(name).exists()} == set()
    assert {path.name for path in tmp_path.iterdir()} == {"examples", "out"}


def test_the_index_lists_every_guide():
    assert {page.name for page in PAGES[1:]} <= set(re.findall(r"\]\((.*?)\)", text_of(INDEX)))
