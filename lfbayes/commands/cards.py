"""Commands that read, check and draft cards."""

import typer

app = typer.Typer()
