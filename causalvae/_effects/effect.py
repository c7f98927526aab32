"""The answer to one question about a cause and an outcome."""

from dataclasses import asdict, dataclass
from typing import Any

# A number for a numeric outcome; for a category, one for the probability of each level.
Amount = float | dict[str, float]
Span = tuple[float, float] | dict[str, tuple[float, float]]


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
    curve: list[tuple[float | str, Amount]]  # the mean outcome at each setting of the cause; empty if `total` is None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {name.rstrip("_"): value for name, value in asdict(self).items()}
