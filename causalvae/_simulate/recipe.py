"""What to simulate, checked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real

from causalvae._errors import InputError, unknown_name
from causalvae._simulate.graphs import GRAPHS
from causalvae._simulate.mechanisms import MECHANISMS
from causalvae._simulate.noises import NOISES
from causalvae._simulate.shifts import KIND_OF

UNITS = ("arbitrary", "standard", "raw")
MOST_NODES = 5_000
MOST_CELLS = 200_000_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `simulate`, which explains them and holds their defaults."""

    nodes: int
    rows: int
    edges_per_node: float
    graph: str
    mechanism: str
    noise: str
    units: str
    heteroscedastic: float
    skewed: float
    outliers: float
    categorical: float
    missing: float
    domains: int
    shifts: tuple[str, ...]
    shifted: float
    modalities: int
    absent: float
    seed: int

    def __post_init__(self) -> None:
        _check_choice("graph", self.graph, GRAPHS)
        _check_choice("mechanism", self.mechanism, MECHANISMS)
        _check_choice("noise", self.noise, NOISES)
        _check_choice("kind of units", self.units, UNITS)
        for shift in self.shifts:
            _check_choice("shift", shift, KIND_OF)
        self._check_range("nodes", 2, MOST_NODES, whole=True)
        self._check_range("rows", 2, MOST_CELLS // self.nodes, whole=True)
        self._check_range("domains", 1, self.rows // 2, whole=True)
        self._check_range("modalities", 1, self.nodes, whole=True)
        self._check_range("seed", 0, math.inf, whole=True)
        self._check_range("edges_per_node", 0, MOST_NODES)
        self._check_range("heteroscedastic", 0, 5)
        for share in ("skewed", "outliers", "categorical", "missing", "shifted", "absent"):
            self._check_range(share, 0, 1)

    def _check_range(self, option: str, least: float, most: float, whole: bool = False) -> None:
        value = getattr(self, option)
        if not isinstance(value, Integral if whole else Real) or not least <= float(value) <= most:
            span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
            kind = "whole number" if whole else "number"
            raise InputError(f"--{option.replace('_', '-')} must be a {kind} {span}, not {value!r}.")


def _check_choice(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in tuple(known):
        raise InputError(f"{unknown_name(kind, str(name), known)} The choices are {', '.join(known)}.")
