"""What a result keeps of each edge at a coded block, for the report. No rows."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class End:
    """One node, as the single variable that is most related to the edge's other end."""

    node: str
    limits: tuple[float, float]  # of the picture
    levels: tuple[str, ...] = ()  # of a category, which is shown as it is
    carriers: tuple[tuple[str, float], ...] = ()  # of a block: its columns' correlations with it, largest first

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "End":
        carriers = tuple((name, float(size)) for name, size in saved["carriers"])
        return cls(saved["node"], (saved["limits"][0], saved["limits"][1]), tuple(saved["levels"]), carriers)


@dataclass(frozen=True)
class BlockLink:
    source: End
    target: End
    correlation: float  # on rows that the encoders did not see
    counts: list[list[int]]  # bins of the source × bins of the target

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "BlockLink":
        return cls(
            End.from_dict(saved["source"]), End.from_dict(saved["target"]), saved["correlation"], saved["counts"]
        )
