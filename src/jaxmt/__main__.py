"""Runs the command line, as `python -m jaxmt`."""

from jaxmt.cli import main

main()
