"""Draws for the gaps, so that mechanisms can be refitted on whole rows."""

import numpy as np

from causalvae._daggnn.data import Data
from causalvae._daggnn.describe import mechanisms_of
from causalvae._daggnn.scorer import Graph, Scorer
from causalvae._mechanisms.gaps import first_draw, lines_with_gaps, redraw
from causalvae._mechanisms.gaussian import Gaussian

_SWEEPS = 4


def gaussian_draw(data: Data, rng: np.random.Generator) -> np.ndarray:
    """From the normal distribution fitted by EM, which assumes no graph."""
    if not data.missing.any():
        return data.values
    gaussian = Gaussian.fit(np.vstack(lines_with_gaps(data.variables, data.values)))
    return first_draw(data.variables, data.values, gaussian, rng)


def redrawn(scorer: Scorer, graph: Graph, rng: np.random.Generator, start: np.ndarray | None = None) -> Scorer:
    """One step of stochastic EM: a scorer whose gaps are drawn under the graph's mechanisms."""
    data, filled = scorer.data, scorer.sample.values if start is None else start
    return scorer.on(data, redraw(data.variables, mechanisms_of(scorer, graph), filled, data.missing, _SWEEPS, rng))
