"""Argument parsing that drops nothing."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from jaxmt.errors import JaxmtError


class Command(TyperCommand):
    """Left to itself, the parser keeps only the last value of a repeated option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise JaxmtError(f"{option.opts[0]} is given {count} times, but takes one value. Keep one.")
        return super().parse_args(ctx, args)
