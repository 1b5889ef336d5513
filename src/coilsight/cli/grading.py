"""Commands for grading."""

import typer

app = typer.Typer()
