"""Argument parsing that drops nothing, and help in the user's terms."""

from collections import Counter
from typing import Any, get_type_hints

from rich.console import Console
from rich.table import Table
from typer.core import TyperCommand

from jaxmt.errors import JaxmtError

PLACEHOLDERS = {"Path": "PATH", "int": "N", "float": "X"}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left to itself, the parser keeps only the last value of a repeated option."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise JaxmtError(
                    f"{option.opts[0]} is given {count} times, but takes one value. Keep one."
                )
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Typer's own shows Python's types."""
        console, sections = Console(markup=False, highlight=False, emoji=False), dict[str, Table]()
        parameters: list[Any] = self.params
        for each in parameters:
            title = each.rich_help_panel or (
                "Arguments" if each.param_type_name == "argument" else "Options"
            )
            default = (
                f" By default {each.default}." if each.default and each.default is not True else ""
            )
            table = sections.setdefault(title, Table.grid(padding=(0, 2), pad_edge=True))
            table.add_row(self._as_typed(each), each.help + default)
        needed = " ".join(self._as_typed(each) for each in parameters if each.required)
        console.print(
            f"Usage: {ctx.command_path} {needed} [OPTIONS]\n\n{self.help}\n\nExample:",
            soft_wrap=True,
        )
        console.print(f"  {self.epilog}", soft_wrap=True)
        for title, table in sections.items():
            console.print(f"\n{title}:", table)

    def _as_typed(self, parameter: Any) -> str:
        if parameter.param_type_name == "argument":
            return parameter.metavar
        names, kind = (
            " / ".join([*parameter.opts, *parameter.secondary_opts]),
            get_type_hints(self.callback)[parameter.name],
        )
        placeholder = parameter.metavar or next(
            (x for name, x in PLACEHOLDERS.items() if name in str(kind)), "TEXT"
        )
        return names if parameter.is_flag else f"{names} {placeholder}"
