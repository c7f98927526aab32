"""How far apart the domains are as read, and in the latent noise once the adaptors have acted."""

import numpy as np

from causalvae._daggnn.scorer import Scorer
from causalvae._mechanisms.mechanism import Mechanism
from causalvae.dann._theory import FEWEST_ROWS, proxy_a_distance

_ROWS = 400


def a_distances(scorer: Scorer, mechanisms: tuple[Mechanism, ...]) -> dict[str, float]:
    """Means over the other domains of the proxy A-distance to the reference."""
    data, rng = scorer.data, np.random.default_rng(0)
    latent = np.full(data.as_read[:-1].shape, np.nan)
    for mechanism in mechanisms:
        latent[mechanism.child] = mechanism.encode(scorer.sample, rng)
    latent[data.missing[:-1] | data.intervened[data.domain_of_row][:, data.node_of_variable].T] = np.nan
    reference, *others = (np.flatnonzero(data.domain_of_row == domain) for domain in range(data.domains))
    others = [rows for rows in others if min(len(rows), len(reference)) >= FEWEST_ROWS]
    return {
        name: float(
            np.mean([proxy_a_distance(values[:, reference].T, values[:, rows].T, max_rows=_ROWS) for rows in others])
        )
        for name, values in (("a_distance_before", data.as_read[:-1]), ("a_distance_after", latent))
        if others
    }
