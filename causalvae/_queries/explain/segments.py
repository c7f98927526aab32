"""Where a change lies: the levels of a category, such as one region, to which a column's change is confined."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from causalvae._stats.groups import means_by
from causalvae._stats.multiple import corrected_z

_FEWEST_ROWS = 10  # in a segment, and outside it
_MOST_ELSEWHERE = 1 / 3  # of the change within a segment
_CLEAR = 1.96  # once corrected for the levels that were tried


@dataclass(frozen=True)
class Segment:
    variable: int
    levels: tuple[int, ...]
    score: float  # a normal score, allowing for all the segments that were tried
    inside: float  # the mean residual
    outside: float


def find_segment(
    residual: np.ndarray, categories: Mapping[int, np.ndarray], scores: Callable[[int, np.ndarray], np.ndarray]
) -> Segment | None:
    """The clearest. `categories` has each row's level, or −1 in a gap. `scores` tests some levels of one of them."""
    tested = {v: np.flatnonzero(np.bincount(codes + 1)[1:] >= _FEWEST_ROWS) for v, codes in categories.items()}
    tries, found = sum(map(len, tested.values())), []
    for v, levels in tested.items():
        if len(levels) < 2:
            continue
        codes = categories[v]
        means = means_by(codes + 1, residual)[levels + 1]
        z = np.array([corrected_z(score, tries) for score in scores(v, levels)])
        best = int(z.argmax())
        chosen = levels[(z > _CLEAR) & (means * np.sign(means[best]) > abs(means[best]) * _MOST_ELSEWHERE)]
        within = np.isin(codes, chosen)
        inside, outside = residual[within], residual[~within & (codes >= 0)]
        if len(chosen) and len(outside) >= _FEWEST_ROWS and _is_confined(inside, outside, tries):
            found.append(Segment(v, tuple(chosen.tolist()), z[best], float(inside.mean()), float(outside.mean())))
    return max(found, key=lambda segment: segment.score, default=None)


def _is_confined(inside: np.ndarray, outside: np.ndarray, tries: int) -> bool:
    """A change in all rows also makes some level the most changed, so the rest must clearly differ from it."""
    error = np.sqrt(inside.var(ddof=1) / len(inside) + outside.var(ddof=1) / len(outside)) + 1e-12
    differs = corrected_z((inside.mean() - outside.mean()) / error, tries) > _CLEAR
    return bool(differs and outside.mean() * np.sign(inside.mean()) < _MOST_ELSEWHERE * abs(inside.mean()))
