"""What tells early columns from late ones in real tables, where no model fits well enough to say.

Effects gather the variation of many causes, so they are related to more of the table. What a design or nature assigns
tends to be a set of named groups, or two groups of equal size. docs/studies/chances.py fits and checks the weights.
"""

from dataclasses import dataclass

import numpy as np

from causalvae._scm.fit import SAMPLE_ROWS
from causalvae._scm.score import Scorer
from causalvae._stats.dependence import Blocks

WEIGHTS = np.array([-2.08, -1.87, 1.24, 0.95])  # log odds of coming first, for each trait
_WITNESSED = 2.5  # log odds; too rare in the ordered tables to be fitted
_CLEAR, _UNRELATED, _PLAIN = 3.0, 2.0, 5.0  # standard errors
_BALANCED = (0.53, 0.6)  # the larger group's share: all of the cue, and none


@dataclass(frozen=True, eq=False)
class Cues:
    traits: np.ndarray  # nodes × 4; NaN for a node that the model added
    witnessed: np.ndarray  # [source, target]

    @classmethod
    def none(cls, nodes: int) -> "Cues":
        return cls(np.full((nodes, len(WEIGHTS)), np.nan), np.zeros((nodes, nodes), bool))

    @classmethod
    def of(cls, scorer: Scorer, dag: np.ndarray, columns: np.ndarray, smooth_share: float) -> "Cues":
        """A column's traits are its log mean correlation with the others, the share of them that it clearly depends
        on, whether it is two equal groups, and whether it is more than two groups."""
        data, sample, found = scorer.data, scorer.sample, cls.none(len(dag))
        members = [data.coding.members[node] for node in columns]
        lines = [np.vstack([sample.line(member, True)[:, :SAMPLE_ROWS] for member in own]).T for own in members]
        blocks = Blocks(lines, data.domain_of_row[:SAMPLE_ROWS])
        squares, _, rows = blocks.chi_squares(blocks)
        z = np.sqrt(squares / np.maximum(np.minimum.outer(blocks.widths, blocks.widths), 1))
        correlation = np.maximum((z / np.sqrt(rows)).mean(axis=1), 1 / len(columns))
        counts = [data.value_counts[node] for node in columns]
        halves = [np.interp(own.max() / own.sum(), _BALANCED, [1, 0]) if len(own) == 2 else 0 for own in counts]
        groups = [data.variables[own[0]].levels > 2 for own in members]
        traits = np.column_stack([np.log(correlation), np.minimum(z / _CLEAR, 1).mean(axis=1), halves, groups])
        # They were learned on surveys and trials, whose columns are mostly coarse, and say less of measurements.
        found.traits[columns] = traits * (1 - smooth_share / 2)
        own = np.ix_(columns, columns)
        single = np.outer(blocks.widths == 1, blocks.widths == 1)  # along a path, only such correlations multiply
        found.witnessed[own] = _witnessed((dag | dag.T)[own], np.where(single, z, np.nan), len(lines[0]))
        return found

    def gaps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Arrows × traits."""
        return np.asarray(np.nan_to_num(self.traits[sources] - self.traits[targets]))

    def log_odds(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        witness = self.witnessed[sources, targets].astype(float) - self.witnessed[targets, sources]
        return np.asarray(self.gaps(sources, targets) @ WEIGHTS + _WITNESSED * witness)


def _witnessed(linked: np.ndarray, z: np.ndarray, rows: int) -> np.ndarray:
    """The arrows whose source is uncorrelated with another neighbour of the target, though as the target's effect it
    plainly would not be. This collider needs no model of any mechanism. `z` is each correlation in standard errors."""
    witnessed, unrelated = np.zeros_like(linked), (z < _UNRELATED) & ~linked
    for target, neighbours in enumerate(map(np.flatnonzero, linked)):
        through = np.outer(z[target], z[target, neighbours]) / np.sqrt(rows)
        witnessed[:, target] = (unrelated[:, neighbours] & (through > _PLAIN)).any(axis=1)
    return witnessed
