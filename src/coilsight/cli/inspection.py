"""Commands for inspection."""

import typer

app = typer.Typer()
