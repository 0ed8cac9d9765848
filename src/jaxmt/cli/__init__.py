"""The command line: argument parsing and printing only."""

import logging
import sys
from typing import Annotated

import typer

from jaxmt.cli import attention, interop, study, train, translate
from jaxmt.cli.command import Command
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.system import runtime

app = typer.Typer(
    help="Train, compare and explain attention-based translation models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    train.train,
    translate.translate,
    translate.score,
    translate.evaluate,
    translate.info,
    attention.inspect,
    attention.align,
    attention.heads,
    train.verify,
    train.plan,
    train.bench,
    study.study,
    study.report,
    study.compare,
    interop.import_,
    interop.export,
):
    app.command(command.__name__.rstrip("_"), cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"jaxmt {version('jaxmt')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the progress bar replaces sys.stderr while it shows.
        print(self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    runtime.keep_freed_memory()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    log = logging.getLogger("jaxmt")
    log.addHandler(_StandardError())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("absl").setLevel(logging.ERROR)
    try:
        with advice_on_memory("Give less input at a time, or use a machine with more."):
            app()
    except (JaxmtError, OSError) as error:
        sys.exit(f"error: {error}")
