"""The command line: argument parsing and printing only."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from jaxmt.cli import attention, interop, study, train, translate
from jaxmt.cli.command import Command
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.system import runtime, storage

app = typer.Typer(
    help="Train, compare and explain attention-based translation models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
EXAMPLES: dict[Callable, str] = {
    train.init: "--source train.en --target train.fr --out mine.yaml",
    train.train: "mine.yaml --out runs/mine --set train.steps=1000",
    translate.translate: "runs/mine --input val.en --output val.out",
    translate.score: "runs/mine --source val.en --target val.fr",
    translate.evaluate: "runs/mine --source test.en --reference test.fr",
    translate.info: "runs/mine",
    attention.inspect: 'runs/mine "A cat sees a book." --out cat.html',
    attention.align: "runs/mine --source val.en --target val.fr --output val.links",
    attention.heads: "runs/mine --source val.en --reference val.fr --out heads.html",
    train.verify: "runs/mine --full",
    train.plan: "wmt14-en-de-transformer-base --target h100 --devices 8",
    train.bench: "mine.yaml",
    study.study: "demo --out runs/demo",
    study.report: "runs/demo --compare RNNsearch Transformer",
    study.compare: "--reference test.fr baseline.fr mine.fr",
    interop.import_: 'google-t5/t5-small --out runs/t5 --prefix "translate English to German:"',
    interop.export: "runs/mine --format safetensors --out exported",
}
for command, example in EXAMPLES.items():
    name = command.__name__.rstrip("_")
    app.command(
        name,
        cls=Command,
        short_help=str(command.__doc__).split(". ")[0].rstrip(".") + ".",
        epilog=f"jaxmt {name} {example}",
    )(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"jaxmt {version('jaxmt')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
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
            _run()
    except JaxmtError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {_describe(error)}")


def _run() -> None:
    """Run the command and flush its output, since a failure at Python's exit gets no message."""
    try:
        app()
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            with suppress(OSError):  # or Python would try once more
                sys.stdout.close()
            raise


def _describe(error: OSError) -> str:
    """Add the remedy to a full disk that was met outside `storage`, as by redirected output."""
    if error.errno not in storage.FULL_DISK:
        return str(error)
    place = error.filename or "the output"
    return f"Could not write {place}: {error.strerror}. {storage.FULL_DISK[error.errno]}."
