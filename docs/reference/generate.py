"""Writes the reference pages from the code. Run: python docs/reference/generate.py"""

import ast
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import coilsight
from coilsight.cli.main import app

_NOTICE = "<!-- Written by generate.py, beside this page. Edit the code and run that again. -->"
_SHARED_BY = 3
"""An option that this many commands have, with the same meaning and default, is described once."""


def _text(words: str | None) -> str:
    return " ".join((words or "").split()).replace("|", "\\|").replace("<", "\\<").replace("*", "\\*")


def commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every command, under the words that call it."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def functions_of(command: Any) -> list[str]:
    """The public functions that a command imports to do its work."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(command.callback)))
    imported = (
        name.name for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for name in node.names
    )
    return [name for name in imported if name in coilsight.__all__ and name.islower()]


def _row(parameter: Any, context: typer.Context) -> tuple[str, str]:
    """How an argument or option is written, and what it means, as `--help` says but without types and ranges."""
    written, meaning = parameter.get_help_record(context)
    if not written.startswith("-"):
        written = written.split()[0].upper()
    written = re.sub(r"<([\w|]*\|[\w|]*)>", r"\1", written)
    written = re.sub(r"<(.*)>", lambda kind: "N" if re.search("int|float", kind[1]) else "VALUE", written)
    return written, re.sub(r"(; | *\[)[\d.<=]*x[<>]=?[\d.]+(\])", lambda cut: "]" * (cut[1] == "; "), meaning)


def _table(rows: list[tuple[str, str]]) -> list[str]:
    cells = ((written.replace("|", "\\|"), _text(meaning)) for written, meaning in rows)
    return [
        "| Give | Meaning |",
        "|---|---|",
        *(f"| `{written}` | {meaning} |" for written, meaning in cells),
        "",
    ]


def commands_page() -> str:
    """Each command's usage, summary, function and options."""
    found = dict(commands())
    contexts = {name: typer.Context(command) for name, command in found.items()}
    rows = {name: [_row(each, contexts[name]) for each in found[name].params] for name in found}
    uses = Counter(row for own in rows.values() for row in own if row[0].startswith("-"))
    shared: dict[str, tuple[str, str]] = {}
    for row, count in uses.most_common():
        if count >= _SHARED_BY and "required" not in row[1]:
            shared.setdefault(row[0].split()[0], row)
    lines = [
        "# Commands",
        "",
        _NOTICE,
        "",
        "A command exits with 0 on success, which a failed coil or a rejected reading is too, and with 2 and one line",
        "for bad input. Each takes `--help`, and is one [Python function](python.md).",
        "",
        " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in found),
        "",
    ]
    for name, command in found.items():
        arguments = [written for written, _ in rows[name] if not written.startswith("-")]
        usage = " ".join(["coilsight", name, *arguments, "[OPTIONS]"])
        paragraphs = re.split(r"\n\s*\n", command.help.replace("\b", ""))
        calls = " or ".join(f"`coilsight.{function}`" for function in functions_of(command))
        lines += [f"## {name}", "", f"`{usage}` calls {calls}.", "", " ".join(map(_text, paragraphs)), ""]
        if own := [row for row in rows[name] if row not in shared.values()]:
            lines += _table(own)
        if common := [option for option, row in shared.items() if row in rows[name]]:
            lines += [f"[Also](#shared-options) {', '.join(f'`{option}`' for option in common)}.", ""]
    return "\n".join([*lines, "## Shared options", "", *_table(sorted(shared.values()))])


def _signature(name: str, thing: Any) -> str:
    """The call without its annotations; an error has none worth showing."""
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        return name
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()]
    call = re.sub(r"\w+Path\((.*?)\)", r"\1", str(inspect.Signature(bare)))
    return name + call.replace("<factory>", "...")


def _topic(thing: Any) -> str:
    if inspect.isclass(thing):
        return "Errors and warnings" if issubclass(thing, BaseException) else "Classes"
    return "Functions"


def python_page() -> str:
    """Each public name's signature and summary."""
    lines = [
        "# Python",
        "",
        _NOTICE,
        "",
        "All of these are attributes of `coilsight`. `help(coilsight.grade)` gives types, units and an example.",
        "",
    ]
    public = {name: getattr(coilsight, name) for name in coilsight.__all__}
    for topic in ("Functions", "Classes", "Errors and warnings"):
        lines += [f"## {topic}", ""]
        for name, thing in public.items():
            if _topic(thing) == topic:
                summary = " ".join(thing.__doc__.split("\n\n")[0].split())
                lines.append(f"- **{name}**: {summary}")
                lines += [f"  <br>`{call}`"] if (call := _signature(name, thing)) != name else []
        lines.append("")
    return "\n".join(lines)


PAGES = {"commands.md": commands_page, "python.md": python_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
