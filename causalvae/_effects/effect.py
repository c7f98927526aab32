"""The answer to one question about a cause and an outcome."""

from dataclasses import asdict, dataclass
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
    total_interval: Span | None  # 90%, from the bootstrap
    adjusted_for: list[str]
    paths: list[list[str]]  # from cause to outcome, shortest first
    open_steps: list[list[str]]  # the steps of those paths that may point the other way
    curve: list[tuple[float | str, Amount]]  # the mean outcome at each setting; empty with no path or no total
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `causalvae effect --json` prints."""
        return {name.rstrip("_"): value for name, value in asdict(self).items()}

    def __str__(self) -> str:
        return "\n".join([*self._lines(), *(f"Note: {note}" for note in self.notes)])

    def _lines(self) -> list[str]:
        by_level = isinstance(self.total_range or self.total, dict)
        change = f"per unit of {self.cause}"
        if self.from_ is not None:
            change = f"when {self.cause} is set to {_text(self.to)} instead of {_text(self.from_)}"
        lines = [f"Change in {'the probability of each level of ' * by_level}{self.outcome} {change}"]
        for name, amount, span in (("total", self.total, self.total_range), ("direct", self.direct, self.direct_range)):
            lines += _rows(name, amount, "") if span is None else _rows(name, span, "open: ")
            if name == "total" and self.total_interval is not None:
                lines += _rows("90% interval", self.total_interval, "")
        if self.paths:
            paths = [self._path_text(path) for path in self.paths[:PATHS_SHOWN]]
            paths += [f"and {len(self.paths) - PATHS_SHOWN} more"] * (len(self.paths) > PATHS_SHOWN)
            causes = [*self.adjusted_for, *["each possible set of open neighbours"] * (self.total is None)]
            lines += _labelled("adjusted for", [", ".join(causes) or "nothing"])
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
