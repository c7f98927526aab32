"""The answer to one question about a cause and an outcome."""

import math
import sys
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

# A number for a numeric outcome; for a category, one for the probability of each level.
Amount = float | dict[str, float]
Span = tuple[float, float] | dict[str, tuple[float, float]]

UNBALANCED = 0.1  # the usual limit of a standardised difference (Austin 2009)
WEAK_F = 10  # of a first stage (Staiger and Stock 1997)
ESTIMATORS = {
    "graph": "the graph alone",
    "model": "the fitted model alone",
    "regression": "regression on the saved moments, checked by the model",
    "lines": "each column's least-squares line on its causes",
    "aipw": "augmented inverse probability weighting, cross-fitted",
    "partialling out": "partialling out, cross-fitted",
    "instrument": "an instrumental variable, cross-fitted",
    "front door": "the front-door formula, cross-fitted",
    "imputation": "imputing the untreated outcome from levels of units and periods",
    "synthetic control": "synthetic difference in differences, with placebos",
    "forecast": "a forecast that was fitted before the start",
    "local lines": "local lines, with robust bias correction",
}


@dataclass(frozen=True)
class Reported:
    total: Amount | None
    interval: Span | None
    rows: int


@dataclass(frozen=True)
class Overlap:
    trimmed: int  # rows
    variance_left: float  # of the cause, as a share, after adjusting
    # The rest is for two arms, in the order of `from` and `to`.
    arm_rows: list[int] | None = None
    effective_rows: list[float] | None = None  # after weighting (Kish)
    propensity: tuple[float, float] | None = None  # the least and the greatest chance of `to`
    bins: list[float] | None = None  # the edges of a histogram of that chance
    counts: list[list[int]] | None = None


@dataclass(frozen=True)
class Balance:
    """The standardised difference between two arms, or the correlation with a numeric cause or the instrument."""

    column: str
    before: float
    after: float


@dataclass(frozen=True)
class Sensitivity:
    """Shares of the variance that adjusting leaves in the cause and in the outcome."""

    robustness_value: float  # a confounder that explains this much of both erases the effect
    to_reach_zero: float  # and one that explains this much brings zero into the interval
    strongest: str | None  # of the measured columns
    strongest_on_cause: float | None
    strongest_on_outcome: float | None

    def __str__(self) -> str:
        text = (
            f"to erase the effect, an unmeasured confounder must explain {self.robustness_value:.1%} of what is left "
            "of both the cause and the outcome"
        )
        if self.strongest is None:
            return text
        shares = f"{self.strongest_on_cause:.1%} and {self.strongest_on_outcome:.1%}"
        return f"{text}; the strongest measured one, {self.strongest}, explains {shares}"


@dataclass(frozen=True)
class FirstStage:
    instrument: str
    f: float
    slope: float | None  # of the cause on the instrument; None for a category of several levels
    weak: bool


@dataclass(frozen=True)
class Undecided:
    """A column that may come before the cause or after it, and about what the total is either way."""

    column: str
    p_before: float
    if_before: Amount
    if_after: Amount


@dataclass(frozen=True)
class Effect:
    """The figures alone. The public `causalvae.Effect` adds the words and the files, which lie above this package."""

    cause: str
    outcome: str
    from_: float | str | None
    to: float | str | None
    total: Amount | None  # None where a hidden cause in the user's graph hides it
    direct: Amount | None  # with the outcome's other causes held where they were
    total_range: Span | None  # over the adjustment sets that may be right
    direct_range: Span | None
    total_interval: Span | None  # None if it needs rows that are gone
    adjusted_for: list[str]
    paths: list[list[str]]  # from cause to outcome, shortest first
    open_steps: list[list[str]]  # the steps of those paths that may point the other way
    curve: list[tuple[float | str, Amount]]  # the mean outcome at each setting
    notes: list[str]
    risk_ratio: float | None = None  # for a yes/no outcome, of its second level
    risk_ratio_interval: tuple[float, float] | None = None
    estimator: str = "regression"  # a key of ESTIMATORS
    hidden: list[str] = field(default_factory=list)  # the hidden causes that the answer rests on
    instruments: list[str] = field(default_factory=list)  # those that the graph offers
    curve_interval: list[Span] = field(default_factory=list)  # at each setting of `curve`
    methods: str = ""  # a paragraph on how this answer was reached
    # The rest needs rows.
    on: str = "all"
    weights: str | None = None
    estimates: dict[str, Reported] = field(default_factory=dict)  # "crude", "model", "robust" and "line"
    by: str | None = None
    subgroups: dict[str, Reported] = field(default_factory=dict)
    subgroups_p: float | None = None  # of the test that their effects are equal
    overlap: Overlap | None = None
    balance: list[Balance] = field(default_factory=list)
    sensitivity: Sensitivity | None = None
    first_stage: FirstStage | None = None
    # With time, the cause is set at step 0 and held, and the figures above are those of step `horizon`.
    horizon: int | None = None
    step: str | None = None  # its length, in words
    course: list[Amount | None] = field(default_factory=list)  # the total at steps 0, 1, …, horizon
    course_interval: list[Span] = field(default_factory=list)
    level: float = 0.9  # of every interval
    design: str = ""  # the strategy that identifies it, such as "back door"
    assumption: str = ""
    scope: str = ""  # for whom, if not for all rows
    baseline: Amount | None = None  # the mean outcome at `from_`, or as it is
    undecided: list[Undecided] = field(default_factory=list)
    parts: dict[str, Reported] = field(default_factory=dict)  # with --through or --also
    checks: dict[str, str] = field(default_factory=dict)  # those of a design
    series: dict[str, Any] = field(default_factory=dict)  # what its plots need
    row_effects: list[float | None] = field(default_factory=list, repr=False)  # with `per_row`; never saved
    arguments: list[str] = field(default_factory=list, compare=False)  # the flags that ask it again
    result: str = ""  # the fingerprint of the result that gave it
    labels: dict[str, str] = field(default_factory=dict)  # of the cause and the outcome, if the table has them
    units: dict[str, str] = field(default_factory=dict)

    @property
    def percent(self) -> str:
        return f"{100 * self.level:g}%"

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae effect --json` prints."""
        left_out = {"row_effects"}
        if self.horizon is None:
            left_out |= {"horizon", "step", "course", "course_interval"}
        names = (own.name for own in fields(self) if own.name not in left_out and own.name[0] != "_")
        return {name.rstrip("_"): _plain(getattr(self, name)) for name in names}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Undoes `to_dict`, also after a trip through JSON, and for the effects of earlier releases."""
        readers: dict[str, Any] = {
            **dict.fromkeys(("total_range", "direct_range", "total_interval", "risk_ratio_interval"), _spans),
            **dict.fromkeys(("curve_interval", "course_interval"), lambda spans: list(map(_spans, spans))),
            **dict.fromkeys(("estimates", "subgroups", "parts"), _each_reported),
            "curve": lambda points: list(map(tuple, points)),
            "overlap": lambda own: Overlap(**own | {"propensity": _spans(own["propensity"])}),
            "balance": lambda lines: [Balance(**line) for line in lines],
            "undecided": lambda lines: [Undecided(**line) for line in lines],
            "sensitivity": lambda own: Sensitivity(**own),
            "first_stage": lambda own: FirstStage(**own),
        }
        read = {key: readers[key](value) if value and key in readers else value for key, value in saved.items()}
        return cls(**{"from_" if key == "from" else key: value for key, value in read.items() if key != "sentence"})


def _plain(value: Any) -> Any:
    """JSON has no infinity, so the open end of an interval becomes the largest number that it has."""
    if hasattr(value, "__dataclass_fields__"):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return math.copysign(sys.float_info.max, value) if isinstance(value, float) and math.isinf(value) else value


def _spans(value: Any) -> Any:
    if isinstance(value, dict):
        return {level: _spans(own) for level, own in value.items()}
    return value and tuple(math.copysign(math.inf, end) if abs(end) == sys.float_info.max else end for end in value)


def _each_reported(saved: dict[str, Any]) -> dict[str, Reported]:
    return {name: Reported(**own | {"interval": _spans(own["interval"])}) for name, own in saved.items()}


def signed(value: Any) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(signed, value))
    return "0" if not value else f"{value:+,.0f}" if 9999 < abs(value) < 1e9 else f"{value:+.4g}"


def spelled(value: Amount | str | None) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{level} ({chance:.1%})" for level, chance in value.items())
    return f"{value:.5g}" if isinstance(value, float) else str(value)
