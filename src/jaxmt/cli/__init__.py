"""The command line: argument parsing and printing only."""

from jaxmt.cli.commands import app
from jaxmt.cli.entry_point import main

__all__ = ["app", "main"]
