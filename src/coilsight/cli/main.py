"""The `coilsight` command. Command modules import heavy code inside their functions, so help is instant."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from coilsight import __version__
from coilsight.cli import annotations, grading, inspection, marking, recognition, simulate, station
from coilsight.errors import CoilsightError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for module in (inspection, recognition, annotations, grading, marking, station):
    app.add_typer(module.app)
app.add_typer(simulate.app, name="simulate", help="Write simulated data, with its ground truth.")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Surface inspection for strip lines: find, classify and grade defects.

    Start with 'coilsight demo'. Every command explains itself with --help.
    """


def _say(label: str, message: object) -> None:
    print(f"{label}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _show_warning(message: Warning | str, *details: Any, **named_details: Any) -> None:
    _say("warning", message)


def _explain_usage(error: typer.TyperException) -> None:
    message = error.format_message()
    if message.startswith("Usage:"):  # No command was given, and this is the list of them.
        print(message, file=sys.stderr)
    else:
        command = getattr(getattr(error, "ctx", None), "command_path", "coilsight")
        _say("error", f"{message.rstrip('.')}; see {command} --help")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one line that gives the cause."""
    if arguments is None:  # Collecting garbage while libraries load, and again at exit, costs 0.2 s.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            sys.exit(app(arguments, prog_name="coilsight", standalone_mode=False) or 0)
        except typer.TyperException as error:
            _explain_usage(error)
        except CoilsightError as error:
            _say("error", error)
        except OSError as error:
            _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        except MemoryError:
            _say("error", "there is not enough memory; give a smaller input, or fewer --threads")
        sys.exit(2)
