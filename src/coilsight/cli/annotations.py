"""Commands for annotations."""

import typer

app = typer.Typer()
