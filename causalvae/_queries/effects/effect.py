"""The answer to one question about a cause and an outcome."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from causalvae._errors import counted

# A number for a numeric outcome; for a category, one for the probability of each level.
Amount = float | dict[str, float]
Span = tuple[float, float] | dict[str, tuple[float, float]]

PATHS_SHOWN = 8
ESTIMATORS = {
    "graph": "the graph alone",
    "model": "the fitted model alone",
    "regression": "regression on the saved moments, checked by the model",
    "lines": "each column's least-squares line on its causes",
    "aipw": "augmented inverse weighting, cross-fitted",
    "partialling out": "partialling out, cross-fitted",
    "instrument": "an instrumental variable, cross-fitted",
}


@dataclass(frozen=True)
class Estimate:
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
class Effect:
    """The change in `outcome` when `cause` is set to `to` instead of `from_`, or per unit of it if those are None."""

    cause: str
    outcome: str
    from_: float | str | None
    to: float | str | None
    total: Amount | None  # None where graphs that fit equally well disagree
    direct: Amount | None  # with the outcome's other causes held where they were
    total_range: Span | None  # over those graphs
    direct_range: Span | None
    total_interval: Span | None  # 90%
    adjusted_for: list[str]
    paths: list[list[str]]  # from cause to outcome, shortest first
    open_steps: list[list[str]]  # the steps of those paths that may point the other way
    curve: list[tuple[float | str, Amount]]  # the mean outcome at each setting; empty with no path or no total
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
    estimates: dict[str, Estimate] = field(default_factory=dict)  # "crude", "model" and "robust"
    by: str | None = None
    subgroups: dict[str, Estimate] = field(default_factory=dict)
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
    _writer: Callable[["Effect", Path], None] | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae effect --json` prints."""
        plain = asdict(replace(self, _writer=None))
        left_out = ("_writer", *(("horizon", "step", "course", "course_interval") if self.horizon is None else ()))
        return {name.rstrip("_"): value for name, value in plain.items() if name not in left_out}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Effect":
        """Undoes `to_dict`, also after a trip through JSON."""

        def spans(value: Any) -> Any:
            return (
                {level: spans(own) for level, own in value.items()} if isinstance(value, dict) else value and (*value,)
            )

        def estimates(key: str) -> dict[str, Estimate]:
            return {name: Estimate(**own | {"interval": spans(own["interval"])}) for name, own in saved[key].items()}

        overlap, parts = saved["overlap"], {"sensitivity": Sensitivity, "first_stage": FirstStage}
        changed = {
            key: spans(saved[key]) for key in ("total_range", "direct_range", "total_interval", "risk_ratio_interval")
        }
        changed |= {key: saved[key] and part(**saved[key]) for key, part in parts.items()}
        changed |= {key: estimates(key) for key in ("estimates", "subgroups")}
        changed |= {key: list(map(spans, saved.get(key, ()))) for key in ("curve", "curve_interval", "course_interval")}
        changed["overlap"] = overlap and Overlap(**overlap | {"propensity": spans(overlap["propensity"])})
        changed["balance"] = [Balance(**line) for line in saved["balance"]]
        return cls(**{"from_" if key == "from" else key: value for key, value in (saved | changed).items()})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the suffix names: .json, .html (a page to hand on), or a plot as .svg, .png or .pdf."""
        assert self._writer, "Only an effect that a result gave can be saved."
        self._writer(self, Path(path))

    def __str__(self) -> str:
        return "\n".join([*self._lines(), *(f"Note: {note}" for note in self.notes)])

    @property
    def _level(self) -> str | None:
        """Of a yes/no outcome, the level that is told."""
        figure = self.total_range or self.total
        return list(figure)[1] if isinstance(figure, dict) and len(figure) == 2 else None

    def _told(self, figure: Any) -> Any:
        return figure if self._level is None or figure is None else figure[self._level]

    def _heading(self) -> str:
        what = self.outcome
        if self._level is not None:
            what = f"the risk that {self.outcome} is {self._level}"
        elif isinstance(self.total_range or self.total, dict):
            what = f"the probability of each level of {self.outcome}"
        change = f"per unit of {self.cause}"
        if self.from_ is not None:
            change = f"when {self.cause} is set to {spelled(self.to)} instead of {spelled(self.from_)}"
        among = f", in the rows where it is {spelled(self.to)}" * (self.on == "treated")
        when = f"{counted(self.horizon, 'step')} later if it is held" if self.horizon else "in the same step"
        return f"Change in {what} {change}{among}" + f", {when} (a step is {self.step})" * (self.horizon is not None)

    def _lines(self) -> list[str]:
        def rows(label: str, amount: Any, span: Any = None) -> list[str]:
            shown = self._told(amount if span is None else span)
            return _labelled(label, _figures(shown, "" if span is None else "open: "))

        lines = [self._heading()]
        lines += rows("total" if self._level is None else "risk difference", self.total, self.total_range)
        lines += rows("90% interval", self.total_interval)
        if self.risk_ratio and self.risk_ratio_interval:
            lines += _labelled(
                "risk ratio", ["{:.3g} ({:.3g} to {:.3g})".format(self.risk_ratio, *self.risk_ratio_interval)]
            )
        if self.paths and self.direct_range is None and all(len(path) > 2 for path in self.paths):
            lines += _labelled("direct", ["no such edge was kept"])
        elif self.paths and not self.estimates:
            lines += rows("direct", self.direct, self.direct_range)
        open_ = ["each possible set of open neighbours"] * bool(self.total is None and self.open_steps)
        lines += _labelled("adjusted for", [", ".join([*self.adjusted_for, *open_]) or "nothing"])
        if self.paths:
            paths = [self._path_text(path) for path in self.paths[:PATHS_SHOWN]]
            paths += [f"and {len(self.paths) - PATHS_SHOWN} more"] * (len(self.paths) > PATHS_SHOWN)
            lines += _labelled("possible paths" if self.total is None and self.open_steps else "paths", paths)
        if self.curve:
            lines += _labelled("mean outcome", [f"at {spelled(at)}: {spelled(mean)}" for at, mean in self.curve])
        if self.horizon:  # about evenly on a logarithmic scale
            for step in sorted({round((self.horizon + 1) ** (place / 8)) - 1 for place in range(9)}):
                texts = self._of(Estimate(self.course[step], self.course_interval[step], 0))
                lines += _labelled(f"at step {step}", texts)
        return lines + [line for label, texts in self._details().items() for line in _labelled(label, texts)]

    def _details(self) -> dict[str, list[str]]:
        """What only an estimate on rows has to say."""
        if not self.estimates:
            return {}
        groups = [
            f"{name}: {text}, {group.rows:,} rows" for name, group in self.subgroups.items() for text in self._of(group)
        ]
        groups += [f"test of equal effects: p = {self.subgroups_p:.2g}"] if self.subgroups_p is not None else []
        return {
            "estimator": [f"{ESTIMATORS[self.estimator]}, on {self.estimates['robust'].rows:,} rows"],
            **{name: self._of(estimate) for name, estimate in self.estimates.items()},
            f"by {self.by}": groups,
            **{label: [text] for label, text in self._checks().items()},
        }

    def _of(self, estimate: Estimate) -> list[str]:
        total, interval = self._told(estimate.total), self._told(estimate.interval)
        if isinstance(interval, dict):
            return [f"{level}: {with_interval(total and total[level], span)}" for level, span in interval.items()]
        return [with_interval(total, interval)]

    def _checks(self) -> dict[str, str]:
        checks = {}
        if stage := self.first_stage:
            slope = "" if stage.slope is None else f", slope {signed(stage.slope)}"
            checks["first stage"] = f"F = {stage.f:,.1f} for {stage.instrument}{slope}" + " (weak)" * stage.weak
        if (overlap := self.overlap) and overlap.propensity and overlap.arm_rows and overlap.effective_rows:
            arms = "arms of {:,} and {:,} rows count as {:,.0f} and {:,.0f}"
            checks["overlap"] = (
                f"{overlap.trimmed:,} rows trimmed; chances of {spelled(self.to)} from {{:.2g}} to {{:.2g}}; ".format(
                    *overlap.propensity
                )
                + arms.format(*overlap.arm_rows, *overlap.effective_rows)
            )
        elif overlap:
            checks["overlap"] = f"adjusting leaves {overlap.variance_left:.0%} of the variance of {self.cause}"
        if self.balance:
            before = max(self.balance, key=lambda line: abs(line.before))
            after = max(self.balance, key=lambda line: abs(line.after))
            checks["balance"] = (
                f"largest {self._imbalance} {abs(before.before):.2f} before ({before.column}), "
                f"{abs(after.after):.2f} after ({after.column})"
            )
        if self.sensitivity:
            checks["sensitivity"] = str(self.sensitivity)
        if self.instruments and not self.first_stage:
            checks["instruments"] = f"the graph offers {', '.join(self.instruments)}, unless it missed a weak edge"
        return checks

    @property
    def _imbalance(self) -> str:
        return "standardised difference" if self.estimator == "aipw" else "correlation"

    def _path_text(self, path: list[str]) -> str:
        return path[0] + "".join(f" {'--' if [a, b] in self.open_steps else '->'} {b}" for a, b in pairwise(path))


def signed(value: Any) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(signed, value))
    return "0" if not value else f"{value:+,.0f}" if 9999 < abs(value) < 1e9 else f"{value:+.4g}"


def with_interval(total: float | None, interval: tuple[float, float] | None) -> str:
    return "no estimate" if interval is None else f"{'open' if total is None else signed(total)} ({signed(interval)})"


def _figures(figure: Amount | Span | None, prefix: str) -> list[str]:
    if isinstance(figure, dict):
        return [f"{level}: {prefix}{signed(value)}" for level, value in figure.items()]
    return [prefix + signed(figure)]


def _labelled(label: str, texts: list[str]) -> list[str]:
    return [f"  {'' if number else label:<15} {text}" for number, text in enumerate(texts)]


def spelled(value: Amount | str | None) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{level} {chance:.1%}" for level, chance in value.items())
    return f"{value:.5g}" if isinstance(value, float) else str(value)
