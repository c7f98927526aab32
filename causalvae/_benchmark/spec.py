"""The `NAME:key=value,key=value` spelling of cases and methods."""

import json
from collections.abc import Collection
from typing import Any

from causalvae._errors import InputError, unknown_name


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """A key that is repeated, or whose value has several parts joined by +, gives a list."""
    name, colon, rest = spec.rpartition(":")
    if not colon or "=" not in rest:
        return spec, {}
    gathered: dict[str, list[Any]] = {}
    for item in rest.split(","):
        key, equals, text = item.partition("=")
        if not equals:
            raise InputError(f"Cannot read {item!r} in {spec!r}. Write options as NAME:key=value,key=value.")
        key = key.strip().replace("-", "_")
        gathered.setdefault(key, []).extend([text] if key == "label" else map(_typed, text.split("+")))
    return name, {key: values[0] if len(values) == 1 else values for key, values in gathered.items()}


def _typed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The parts of a list-valued option; `none` is the empty list."""
    return () if value == "none" else tuple(value) if isinstance(value, list) else (value,)


def check_keys(options: Collection[str], known: Collection[str], owner: str) -> None:
    for key in options:
        if key not in known:
            raise InputError(f"In {owner!r}: {unknown_name('option', key, known)}")
