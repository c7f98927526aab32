"""`causalvae.learn` and `causalvae.fit`. Their keywords and their help are the fields of `Settings`."""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import wraps
from typing import Any, Literal

from causalvae._data.read.inputs import is_path
from causalvae._result import Result
from causalvae._run import run
from causalvae._settings import ALIASES, METHODS, OPTIONS, Settings, options_of

Names = str | Iterable[Any]
Pairs = str | Iterable[str | tuple[Any, Any]] | Mapping[Any, Any]


def _type_of(name: str) -> Any:
    option = OPTIONS[name]
    if option.kind is os.PathLike:
        return str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
    if option.joiner is not None:
        return Pairs | float | Iterable[float] if name == "missing" else Pairs if option.joiner else Names
    kind: Any = Literal[option.choices] if option.choices else str if option.kind is object else option.kind
    return kind | None if getattr(Settings, name) is None else kind | str if name == "method" else kind


def _help_of(name: str) -> str:
    option = OPTIONS[name]
    text = f"{name}: {option.help}"
    if option.joiner and option.metavar:
        form = option.metavar.strip("'")
        text += f' Each is "{form}".'
    if option.metavar is None and option.methods != METHODS:
        text += f" For {' and '.join(option.methods)}."
    return textwrap.fill(text, 116, initial_indent=" " * 4, subsequent_indent=" " * 8) + "\n"


def _with_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """Spell out `**options` in the signature and under Args, and refuse a keyword that is not among them."""
    names, own = options_of(function.__name__), inspect.signature(function)
    keywords = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=getattr(Settings, name), annotation=_type_of(name)
        )
        for name in names
    ]
    signature = own.replace(parameters=[*list(own.parameters.values())[:-1], *keywords])

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Result:
        for alias, name in ALIASES.items():
            if alias in options and name not in options:
                options[name] = options.pop(alias)
        if unknown := [name for name in options if name not in signature.parameters]:
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}")
        return function(*arguments, **options)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    checked.__doc__ = (inspect.getdoc(function) or "").replace("\nRaises:", "".join(map(_help_of, names)) + "\nRaises:")
    return checked


def _keeping(data: Any, result: Result) -> Result:
    """With a copy of a table in memory, for its effects. Files are read again."""
    return result if is_path(data) else Result(result._view, deepcopy(data))


@_with_options
def learn(data: Any, **options: Any) -> Result:
    """Learn a causal graph from a table. Each flag of `causalvae learn` is the option of the same name.

    A repeatable flag takes one text or a list. Where it has two parts, it also takes pairs or a dict:
    `forbid=["*->age"]`, `forbid=[("*", "age")]`, `missing={"glucose": 0}`, `modality={"rna": "rna_*"}`.

    Args:
        data: A DataFrame, an array (rows × columns, or rows × nodes × features) or a path. A list of paths or a dict
            of DataFrames is domains if they share most columns, and modalities if they share none but `id`.

    Raises:
        InputError: The data or an option cannot be used. The message names it and the remedy.
    """
    return _keeping(data, run(data, Settings(**options)))


@_with_options
def fit(data: Any, graph: Any, *, hidden: Names = (), **options: Any) -> Result:
    """Fit a graph of your own, and test whether the data contradict it. The answer is the result's `verdict`.

    Nothing is added to the graph or taken from it. Columns that it omits are left out.

    Args:
        data: Anything that `learn` takes.
        graph: Anything that `evaluate` takes, such as a list of (cause, effect) pairs, a networkx graph or a file.
        hidden: Nodes of the graph that were not measured.

    Raises:
        InputError: The data, the graph or an option cannot be used. The message names it and the remedy.
    """
    from causalvae._io.graphs.drawing import Drawing

    return _keeping(data, run(data, Settings(**options), drawing=Drawing.read(graph, hidden)))
