"""Commands for marking."""

import typer

app = typer.Typer()
