"""The list of commands, and how they are parsed."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from jaxmt.cli import attention, compare, info, interop, listing, study, train, translate
from jaxmt.errors import JaxmtError

# `jaxmt --help` lists the commands in this order, and each one's help ends with its example.
EXAMPLES: dict[Callable[..., None], str] = {
    train.init: "--source train.en --target train.fr --out mine.yaml",
    train.train: "mine.yaml --out runs/mine --set train.steps=1000",
    translate.translate: "runs/mine --input val.en --output val.out",
    translate.score: "runs/mine --source val.en --target val.fr",
    translate.evaluate: "runs/mine --source test.en --reference test.fr",
    info.info: "runs/mine",
    listing.runs: "runs --sort valid_loss",
    attention.inspect: 'runs/mine "A cat sees a book." --out cat.html',
    attention.align: "runs/mine --source val.en --target val.fr --output val.links",
    attention.heads: "runs/mine --source val.en --reference val.fr --out heads.html",
    train.verify: "runs/mine --full",
    train.plan: "wmt14-en-de-transformer-base --target h100 --devices 8",
    train.bench: "mine.yaml",
    study.study: "demo --out runs/demo",
    study.report: "runs/demo --compare RNNsearch Transformer",
    compare.compare: "--reference test.fr baseline.fr mine.fr",
    interop.import_: 'google-t5/t5-small --out runs/t5 --prefix "translate English to German:"',
    interop.export: "runs/mine --format safetensors --out exported",
}


class Command(TyperCommand):
    """This is Typer's command with two small changes. Its context has no public type."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option, of which Typer would silently keep only the last value."""
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(parameters).items():
            if count > 1 and not option.multiple:
                raise JaxmtError(
                    f"{option.opts[0]} is given {count} times, but takes one value. Keep one."
                )
        return super().parse_args(ctx, args)

    def get_help(self, ctx: Any) -> str:
        """Return Typer's help, with blanks for the arguments' Python types, such as <list[str]>."""
        return re.sub(r"<[\w\[\]]+>", lambda match: " " * len(match[0]), super().get_help(ctx))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"jaxmt {version('jaxmt')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Print the version.")
]


def _top_level(version: Version = False) -> None:
    """Train, compare and explain attention-based translation models."""


def _build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_top_level,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for function, example in EXAMPLES.items():
        name = function.__name__.removesuffix("_")
        summary = str(function.__doc__).splitlines()[0]  # Typer's own would be cut short.
        epilog = f"\b\nExample:\n  jaxmt {name} {example}"  # \b keeps the lines from being wrapped.
        register = app.command(name, cls=Command, short_help=summary, epilog=epilog)
        register(function)
    return app


app = _build_app()
