"""Commands for the live line and its store."""

import typer

app = typer.Typer()
