"""The answer to one question about a cause and an outcome."""

from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

# A number for a numeric outcome; for a category, one for the probability of each level.
Amount = float | dict[str, float]
Span = tuple[float, float] | dict[str, tuple[float, float]]

PATHS_SHOWN = 8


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
    estimator: str = "regression"
    hidden: list[str] = field(default_factory=list)  # the hidden causes that the answer rests on
    instruments: list[str] = field(default_factory=list)  # those that the graph offers

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae effect --json` prints."""
        return {name.rstrip("_"): value for name, value in asdict(self).items()}

    def __str__(self) -> str:
        return "\n".join([*self._lines(), *(f"Note: {note}" for note in self.notes)])

    def _lines(self) -> list[str]:
        figure = self.total_range or self.total
        level = list(figure)[1] if isinstance(figure, dict) and len(figure) == 2 else None
        what = f"the probability of each level of {self.outcome}" if isinstance(figure, dict) else self.outcome
        what = what if level is None else f"the risk that {self.outcome} is {level}"
        change = f"per unit of {self.cause}"
        if self.from_ is not None:
            change = f"when {self.cause} is set to {_text(self.to)} instead of {_text(self.from_)}"

        def rows(label: str, amount: Any, span: Any = None) -> list[str]:
            shown = amount if span is None else span
            return _rows(label, shown if level is None else shown[level], "" if span is None else "open: ")

        lines = [f"Change in {what} {change}"]
        lines += rows("total" if level is None else "risk difference", self.total, self.total_range)
        lines += rows("90% interval", self.total_interval)
        if self.risk_ratio and self.risk_ratio_interval:
            lines += _labelled(
                "risk ratio", ["{:.3g} ({:.3g} to {:.3g})".format(self.risk_ratio, *self.risk_ratio_interval)]
            )
        if self.paths and self.direct_range is None and all(len(path) > 2 for path in self.paths):
            lines += _labelled("direct", ["no such edge was kept"])
        elif self.paths:
            lines += rows("direct", self.direct, self.direct_range)
        causes = [*self.adjusted_for, *["each possible set of open neighbours"] * (self.total is None)]
        lines += _labelled("adjusted for", [", ".join(causes) or "nothing"])
        if self.paths:
            paths = [self._path_text(path) for path in self.paths[:PATHS_SHOWN]]
            paths += [f"and {len(self.paths) - PATHS_SHOWN} more"] * (len(self.paths) > PATHS_SHOWN)
            lines += _labelled("possible paths" if self.total is None else "paths", paths)
        if self.curve:
            lines += _labelled("mean outcome", [f"at {_text(at)}: {_text(mean)}" for at, mean in self.curve])
        return lines

    def _path_text(self, path: list[str]) -> str:
        return path[0] + "".join(f" {'--' if [a, b] in self.open_steps else '->'} {b}" for a, b in pairwise(path))


def _rows(label: str, figure: Amount | Span | None, prefix: str) -> list[str]:
    def signed(value: Any) -> str:
        return " to ".join(map(signed, value)) if isinstance(value, tuple) else f"{value:+.4g}" if value else "0"

    if isinstance(figure, dict):
        return _labelled(label, [f"{level}: {prefix}{signed(value)}" for level, value in figure.items()])
    return _labelled(label, [prefix + signed(figure)])


def _labelled(label: str, texts: list[str]) -> list[str]:
    return [f"  {'' if number else label:<16}{text}" for number, text in enumerate(texts)]


def _text(value: Amount | str | None) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{level} {chance:.1%}" for level, chance in value.items())
    return f"{value:.5g}" if isinstance(value, float) else str(value)
