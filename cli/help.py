"""Plain help with its options in groups. Typer's boxed help takes about twice as long to appear."""

import inspect
from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    groups["Arguments"].append((_placeholder(parameter), record[1]))
                else:
                    groups[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.get_params(ctx) if parameter.param_type_name == "argument"]
        return [*map(_placeholder, arguments), "[OPTIONS]"]


def _placeholder(argument: Any) -> str:
    return argument.metavar or argument.name.upper()


def epilog(examples: str) -> str:
    lines = [f"  {line}" for line in inspect.cleandoc(examples).splitlines() if line.strip()]
    return "\n".join(["\b", "Examples:", *lines])  # \b keeps the lines from being wrapped together
