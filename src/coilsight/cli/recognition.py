"""Commands for recognition."""

import typer

app = typer.Typer()
