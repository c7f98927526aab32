"""The options of a run. One field of `Settings` gives the flag, the keyword, the help, the check and the saved setting.

After adding or changing one, run `python tests/write_stub.py`, which tells editors and type checkers.
"""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from causalvae._errors import InputError

DEFAULT_METHOD = "dag-gnn"
PUBLISHED_METHODS = ("dag-gnn-2019", "notears", "notears-mlp")
METHODS = (DEFAULT_METHOD, *PUBLISHED_METHODS)
_OURS = (DEFAULT_METHOD,)
_MOST_HIDDEN = 50

# The panels of --help.
METHOD = "Method"
COLUMNS = "Columns"
READING = "Reading the file"
KNOWLEDGE = "What you already know"
STABILITY = "Stability"
DOMAINS = "Domains: one system at several sites or under several conditions"
MODALITIES = "Modalities: groups of columns that are present or absent together"
TIME = "Time and subjects: rows that are not independent"
PUBLISHED = "Published methods only"


@dataclass(frozen=True)
class Option:
    metavar: str | None  # None for an option that only Python has, and "" for a switch
    help: str
    panel: str | None = None
    kind: type = str  # int, float, bool, str, os.PathLike, or object for a name, which Python may give as a number
    choices: tuple[str, ...] = ()
    within: tuple[float, float] = (0, math.inf)
    joiner: str | None = None  # if repeatable: what joins a pair given as a tuple or a dict item, or "" for no pairs
    methods: tuple[str, ...] = METHODS  # those that honour it
    saved: bool = True  # False if the result does not depend on it
    in_fit: bool | None = None  # by default, unless its panel is about the search for a graph
    alias: str | None = None  # another spelling of the flag and the keyword

    def taken_by(self, command: str) -> bool:
        in_fit = self.panel not in (METHOD, KNOWLEDGE, PUBLISHED) if self.in_fit is None else self.in_fit
        return command == "learn" or in_fit


def _option(metavar: str | None, help: str, panel: str | None = None, *, default: Any = None, **more: Any) -> Any:
    option = Option(metavar, help, panel, **more)
    return field(default=default if option.joiner is None else (), metadata={"option": option})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means "not given": the method's own default applies. The order is that of --help."""

    # fmt: off
    target: str | None = _option(
        "COL", "Show only this column's causes and effects, direct or not. The model stays whole.", kind=object)
    seed: int = _option(
        "N", "Seed of training, the search for hidden causes, resampling, and the draws for censored cells, for shares "
        "and for gaps under a given graph (default 0). The search over orders does not follow it, nor do the draws for "
        "gaps in learning.", default=0, kind=int, within=(0, 2**32 - 1))

    method: str = _option(
        "NAME", "dag-gnn (default), dag-gnn-2019, notears or notears-mlp.", METHOD, default=DEFAULT_METHOD,
        choices=METHODS)
    mechanism: str | None = _option(
        "auto|linear", "linear is faster, and fits straight lines only.", METHOD, choices=("auto", "linear"),
        methods=_OURS, in_fit=True)
    hidden: str | int | None = _option(
        "auto|off|N", "Look for hidden causes and noisy readings (default), do not, or fit this many hidden causes.",
        METHOD, kind=object, methods=_OURS)
    min_strength: float | None = _option(
        "X", "Drop edges weaker than this, from 0 to 1 (default 0).", METHOD, kind=float,
        within=(0, 1), methods=_OURS)
    time_limit: float | None = _option(
        "SECONDS", "Stop after this many seconds, with the best graph so far.", METHOD, kind=float)
    device: str = _option(
        "auto|cpu|cuda", "Where torch trains.", METHOD, default="auto", choices=("auto", "cpu", "cuda"))

    ignore: tuple[str, ...] = _option("COL", "Leave out a column, or a pattern such as 'rna_*'.", COLUMNS, joiner="")
    categorical: tuple[str, ...] = _option("COL", "Treat numbers as the codes of levels.", COLUMNS, joiner="")
    continuous: tuple[str, ...] = _option("COL", "Keep a column as the numbers that it holds.", COLUMNS, joiner="")
    missing: tuple[str, ...] = _option(
        "[COL=]VALUE", "A value that stands for a gap, in one column or in all.", COLUMNS, joiner="=")
    survival: tuple[str, ...] = _option(
        "TIME=EVENT", "A time to an event, and the column that says whether the event was seen.", COLUMNS, joiner="=")

    sep: str | None = _option("S", "The character between cells.", READING)
    decimal: str | None = _option(
        "C", "The decimal mark, . or , where every number could be read both ways, like 1,234.", READING,
        choices=(".", ","))
    encoding: str | None = _option("E", "The text encoding, such as cp1252.", READING)
    skip_rows: int | None = _option(
        "N", "Lines above the header. A title needs this only if it is as wide as the table.", READING, kind=int)
    sheet: str | None = _option("NAME", "The sheet of an Excel file.", READING, kind=object)

    before: tuple[str, ...] = _option(
        "COL", "Fixed at the start: no column outside this group acts on it.", KNOWLEDGE, joiner="")
    after: tuple[str, ...] = _option(
        "COL", "Measured at the end: it acts on no column outside this group.", KNOWLEDGE, joiner="")
    randomised: tuple[str, ...] = _option(
        "COL", "Assigned by chance: it has no cause, seen or hidden.", KNOWLEDGE, joiner="", in_fit=True,
        alias="randomized")
    name_hints: str | None = _option(
        "on|off", "Expect columns with names such as age or sex to come first (default on).", KNOWLEDGE,
        choices=("on", "off"), methods=_OURS)
    knowledge: tuple[str, ...] = _option(
        "FILE", "A file of tiers and edges, in TOML or Tetrad's format.", KNOWLEDGE, kind=os.PathLike, joiner="",
        in_fit=True)
    forbid: tuple[str, ...] = _option("'A->B'", "Rule an edge out; * is a wildcard.", KNOWLEDGE, joiner="->")
    require: tuple[str, ...] = _option("'A->B'", "Insist on an edge.", KNOWLEDGE, joiner="->")

    bootstrap: int = _option(
        "N", "Repeat on this many resamples, to give each edge its stability.",
        STABILITY, default=0, kind=int, within=(0, 10_000))
    min_stability: float | None = _option(
        "X", "Show only edges at least this stable, from 0 to 1.", STABILITY, kind=float, within=(0, 1), in_fit=False)
    jobs: int | None = _option(
        "N", "Resamples to run at once; -1 for every core.", STABILITY, kind=int, within=(-1, math.inf), saved=False)
    scheduler: str | None = _option("ADDRESS", "Run the resamples on this Dask cluster.", STABILITY, saved=False)

    time: tuple[str, ...] = _option(
        "COL", "The column of dates or steps, or several, as in 'year,quarter'. Edges then have a lag.", TIME,
        joiner="", methods=_OURS)
    lags: int | None = _option(
        "N", "The most steps from cause to effect (default: chosen from the data).", TIME, kind=int, within=(0, 400),
        methods=_OURS, in_fit=False)
    subject: tuple[str, ...] = _option(
        "COL", "The column that says whose row each is: a patient, a school, a machine. If IDs start again at each "
        "site, name the site too.", TIME, joiner="", methods=_OURS)

    domain: str | None = _option("COL", "The column that names each row's domain.", DOMAINS, kind=object, methods=_OURS)
    reference: str | None = _option(
        "DOMAIN", "The domain that shifts are measured against (default: the largest, or the first file).", DOMAINS,
        kind=object, methods=_OURS)
    intervened: tuple[str, ...] = _option(
        "DOMAIN=COL", "A column that was set by experiment in a domain.", DOMAINS, joiner="=", methods=_OURS)

    modality: tuple[str, ...] = _option(
        "NAME=PATTERN", "The columns of a modality, as in 'rna=rna_*'.", MODALITIES, joiner="=", methods=_OURS)
    id: str | None = _option("COL", "The column that joins one file to another.", MODALITIES, kind=object)
    node: tuple[str, ...] = _option(
        "NAME[=PATTERN]", "Make a block of columns one node. A modality or a joined file needs only its name.",
        MODALITIES, joiner="=", methods=_OURS)
    cml: str | None = _option(
        "FORM", "Calibration loss: confidence (default), entropy or off.", MODALITIES,
        choices=("confidence", "entropy", "off"), methods=_OURS, in_fit=False)

    threshold: float | None = _option(
        "X", "Drop weights smaller than this (default 0.3).", PUBLISHED, kind=float, methods=PUBLISHED_METHODS)
    standardize: bool = _option(
        "", "Scale every column to unit variance.", PUBLISHED, default=False, kind=bool, methods=PUBLISHED_METHODS)
    form: str | None = _option(
        "paper|code", "dag-gnn-2019 as in the paper, or as in the authors' code.", PUBLISHED,
        choices=("paper", "code"), methods=("dag-gnn-2019",))
    loss: str | None = _option(
        "NAME", "l2, logistic or poisson, for notears.", PUBLISHED, choices=("l2", "logistic", "poisson"),
        methods=("notears",))
    alpha: float | None = _option(
        None, "α in `h(A)` (default: one over the number of nodes).", PUBLISHED, kind=float, methods=("dag-gnn-2019",))
    eta: float | None = _option(
        None, "The factor by which `c` is raised (default 10).", PUBLISHED, kind=float, within=(1, math.inf),
        methods=("dag-gnn-2019",))
    gamma: float | None = _option(
        None, "`c` is raised unless `h` fell to this share of its last value (default 0.25).", PUBLISHED, kind=float,
        within=(0, 1), methods=("dag-gnn-2019",))
    l1: float | None = _option(
        None, "The weight of the L1 penalty (default 0.1 in notears, and 0.01 in notears-mlp).", PUBLISHED, kind=float,
        methods=("notears", "notears-mlp"))
    l2: float | None = _option(
        None, "The weight of the L2 penalty (default 0.01).", PUBLISHED, kind=float, methods=("notears-mlp",))
    # fmt: on

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            object.__setattr__(self, each.name, each.default if value is None else _checked(each.name, value))
        for name in self._given():
            option = OPTIONS[name]
            if self.method not in option.methods:
                raise InputError(
                    f"{flag(name)} does not apply to --method {self.method}. "
                    f"Drop it, or use --method {' or '.join(option.methods)}."
                )
            if option.panel == STABILITY and not self.bootstrap:
                raise InputError(f"{flag(name)} needs resamples. Add --bootstrap 20, or drop it.")
        if self.method == "notears" and self.device == "cuda":
            raise InputError("--device cuda does not apply to --method notears, which runs on the CPU. Drop it.")
        if self.lags is not None and not self.time:
            raise InputError("--lags needs to know the order of the rows. Name its column with --time, or drop it.")
        if self.hidden not in (None, "auto", "off", *map(str, range(_MOST_HIDDEN + 1))):
            raise InputError(f"--hidden takes auto, off or a whole number up to {_MOST_HIDDEN}, not {self.hidden!r}.")
        if self.survival and self.time:
            raise InputError("--survival needs one row for each time to an event, not a series. Drop it, or --time.")
        if self.bootstrap == 1:
            raise InputError("--bootstrap needs at least 2 resamples; 20 is a good start.")
        if self.jobs == 0:
            raise InputError("--jobs needs a number of workers, or -1 for every core.")
        if self.jobs and self.scheduler:
            raise InputError("--jobs does not apply with --scheduler, which uses the cluster's workers. Drop one.")

    def _given(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON: the method, the seed and every option that was given. `Settings(**d)` reads it back."""
        given = {"method": self.method, "seed": self.seed, **self._given()}
        return {
            option: list(value) if isinstance(value, tuple) else value
            for option, value in given.items()
            if OPTIONS[option].saved
        }


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)}
ALIASES = {option.alias: name for name, option in OPTIONS.items() if option.alias}


def options_of(command: str) -> list[str]:
    return [name for name, option in OPTIONS.items() if option.taken_by(command)]


def flag(name: str) -> str:
    return name if name in OPTIONS and OPTIONS[name].metavar is None else "--" + name.replace("_", "-")


def _checked(name: str, value: Any) -> Any:
    option = OPTIONS[name]
    if option.kind is os.PathLike and not all(isinstance(path, str | os.PathLike) for path in _several(value)):
        raise InputError(f"{flag(name)} takes a path, not {value!r}.")
    if option.joiner is not None:
        return _repeated(name, value, option.joiner)
    if option.kind in (int, float):
        return _in_range(name, value, option.kind, *option.within)
    if option.kind is bool:
        if value not in (True, False):
            raise InputError(f"{name} is True or False, not {value!r}.")
        return bool(value)
    if option.kind is object:
        return str(value)
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{flag(name)} takes text, not {value!r}.")
    value = os.fspath(value)
    if option.choices and value not in option.choices:
        raise InputError(f"{flag(name)} takes one of {', '.join(map(repr, option.choices))}, not {value!r}.")
    return value


def _in_range(name: str, value: Any, kind: type, least: float, most: float) -> float:
    numeric = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not numeric or not least <= value <= most or math.isinf(value):
        bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        noun = "whole number" if kind is int else "number"
        raise InputError(f"{flag(name)} takes a {noun} {bounds}, not {value!r}.")
    return kind(value)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _repeated(name: str, value: Any, joiner: str) -> tuple[str, ...]:
    """One text, several, pairs or a dict, all as the texts that the command line would give."""
    if joiner and isinstance(value, Mapping):
        value = [(key, item) for key, items in value.items() for item in _several(items)]
    texts = []
    for item in _several(value):
        parts = _several(item) if joiner else [item]
        if len(parts) not in (1, 2):
            raise InputError(f"{flag(name)} takes texts or pairs, not {item!r}.")
        texts.append(joiner.join(map(str, parts)))
    return tuple(sorted(texts) if isinstance(value, set | frozenset) else texts)
