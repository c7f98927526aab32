"""How far apart the domains are as read, and in the latent noise once the adaptors have acted."""

import numpy as np

from causalvae._daggnn.scorer import Scorer
from causalvae._learners.monitor import Monitor
from causalvae._mechanisms.mechanism import Mechanism
from causalvae.dann._theory import FEWEST_ROWS, proxy_a_distance

_ROWS = 400


def a_distances(scorer: Scorer, mechanisms: tuple[Mechanism, ...], monitor: Monitor | None = None) -> dict[str, float]:
    """Means over the other domains of the proxy A-distance to the reference. A run that is stopped has none."""
    monitor = monitor or Monitor()
    if monitor.should_stop():
        return {}
    monitor.report("Comparing the domains")
    data, rng = scorer.data, np.random.default_rng(0)
    latent = np.full(data.as_read[:-1].shape, np.nan)
    for mechanism in mechanisms:
        latent[mechanism.child] = mechanism.encode(scorer.sample, rng)
    latent[data.missing[:-1] | data.intervened[data.domain_of_row][:, data.node_of_variable].T] = np.nan
    reference, *others = (np.flatnonzero(data.domain_of_row == domain) for domain in range(data.domains))
    others = [rows for rows in others if min(len(rows), len(reference)) >= FEWEST_ROWS]
    views, distances = (data.as_read[:-1], latent), []
    for rows in others:
        if monitor.should_stop():
            return {}
        distances.append([proxy_a_distance(view[:, reference].T, view[:, rows].T, max_rows=_ROWS) for view in views])
    if not distances:
        return {}
    before, after = np.mean(distances, axis=0).tolist()
    return {"a_distance_before": before, "a_distance_after": after}
