"""What tells early columns from late ones in real tables, where no model fits well enough to say.

Effects gather the variation of many causes, so they are related to more of the table. What a design or nature assigns
tends to be a set of named groups, or two groups of equal size. docs/studies/chances.py fits and checks the weights.
"""

import numpy as np

from causalvae._scm.fit import SAMPLE_ROWS
from causalvae._scm.score import Scorer
from causalvae._stats.dependence import Blocks

WEIGHTS = np.array([-1.63, -0.63, 0.94, 1.57])  # log odds of coming first, for each of `cues`
_CLEAR = 3.0  # standard errors
_BALANCED = (0.53, 0.6)  # the larger group's share: all of the cue, and none


def cues(scorer: Scorer, columns: np.ndarray) -> np.ndarray:
    """For each of these nodes: its log mean correlation with them, the share of them that it clearly depends on,
    whether it is two equal groups, and whether it is more than two groups."""
    data, sample = scorer.data, scorer.sample
    members = [data.coding.members[node] for node in columns]
    lines = [np.vstack([sample.line(member, True)[:, :SAMPLE_ROWS] for member in own]).T for own in members]
    blocks = Blocks(lines, data.domain_of_row[:SAMPLE_ROWS])
    squares, _, rows = blocks.chi_squares(blocks)
    z = np.sqrt(squares / np.maximum(np.minimum.outer(blocks.widths, blocks.widths), 1))
    correlation = np.maximum((z / np.sqrt(rows)).mean(axis=1), 1 / len(columns))
    counts = [value_counts(data.as_read[own[0]]) for own in members]
    halves = [np.interp(own.max() / own.sum(), _BALANCED, [1, 0]) if len(own) == 2 else 0 for own in counts]
    groups = [data.variables[own[0]].levels > 2 for own in members]
    return np.column_stack([np.log(correlation), np.minimum(z / _CLEAR, 1).mean(axis=1), halves, groups])


def relevance(smooth_share: float) -> float:
    """The cues were learned on surveys and trials, whose columns are mostly coarse. They say less of measurements."""
    return 1 - smooth_share / 2


def value_counts(values: np.ndarray) -> np.ndarray:
    return np.unique(values[~np.isnan(values)], return_counts=True)[1]
