"""Why the rows can show an effect, and what an estimator hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalvae._queries.effects.effect import Amount
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.query import Estimand, Query


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another adjustment set that may be the right one."""

    adjustment_set: Sequence[int]
    shift: Estimate | None  # how far a regression says that it moves the effect, for where it is not refitted


@dataclass(frozen=True, eq=False)
class Doubt:
    """A column that may come before the cause or after it, and how far each answer would move the estimate."""

    column: str
    p_before: float
    moves: tuple[np.ndarray, ...]  # if it is before, and if it is after


@dataclass(frozen=True, eq=False)
class Identification:
    strategy: str  # "back door", "instrument", "front door", ...
    assumption: str  # one plain sentence
    estimator: Callable[[Query, "Identification"], "Findings"]
    adjustment_set: Sequence[int] = ()  # columns
    accepts: Sequence[str] = ()  # the options that it uses; any other is refused
    rule: str = ""  # how the adjustment set was chosen, for the methods paragraph; empty if no graph was used
    alternatives: Sequence[Alternative] = ()  # every interval spans them
    undecided: Sequence[Doubt] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Findings:
    """What an estimator hands back. `reporting.py` turns its estimates into figures and intervals."""

    total: Estimate
    estimator: str  # a key of ESTIMATORS
    rows: int = 0
    baseline: Amount | None = None  # the mean outcome without the change
    scope: str = ""  # for whom, such as "in the treated counties"
    curve: Estimate | None = None  # the mean outcome at each of the estimand's settings
    course: Estimate | None = None  # the total at each step
    parts: dict[str, Estimate] = field(default_factory=dict)  # such as "direct" and "indirect"
    subgroups: dict[str, Estimate] = field(default_factory=dict)
    subgroup_rows: dict[str, int] = field(default_factory=dict)  # also of those that are too small for an estimate
    comparisons: dict[str, "Findings"] = field(default_factory=dict)  # "crude", "model", "robust" and "line"
    rivals: Sequence["Findings"] = ()  # answers that the rows cannot rule out; every interval spans them
    identified: bool = True  # if not, only the range of the rivals is given
    has_interval: bool = True
    checks: dict[str, str] = field(default_factory=dict)
    series: dict[str, Any] = field(default_factory=dict)  # what a plot of the design needs, as JSON holds it
    notes: Sequence[str] = ()
    methods: Sequence[str] = ()  # sentences
    fields: dict[str, Any] = field(default_factory=dict)  # of `Effect`, which go in as they are and overrule the rest

    @property
    def with_rivals(self) -> list["Findings"]:
        return [self, *self.rivals]


def direct_fields(estimand: Estimand, directs: np.ndarray) -> dict[str, Any]:
    """From the direct effect in each equivalent graph: one figure if they agree, and else their range."""
    if np.allclose(directs, directs[0], rtol=1e-4, atol=0):
        return {"direct": estimand.amount(directs[0]), "direct_range": None}
    return {"direct": None, "direct_range": estimand.span(directs)}
