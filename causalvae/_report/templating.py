"""The templates, which escape everything that they are given."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalvae._result import wording


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(wording=wording, **context)


@cache
def _environment() -> Environment:
    loader = PackageLoader("causalvae._report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
