"""How far apart the domains are as read, and in the latent noise once the adaptors have acted."""

import numpy as np

from causalvae._learners.monitor import Monitor
from causalvae._mechanisms.model import Model
from causalvae._shuffle import shuffled
from causalvae._table.table import Table
from causalvae.dann._theory import FEWEST_ROWS, proxy_a_distance

_ROWS = 400  # of each domain
_MOST_ROWS = 20_000


def a_distances(table: Table, model: Model, monitor: Monitor) -> dict[str, float]:
    """Means over the other domains of the proxy A-distance to the reference. A run that is stopped has none."""
    if monitor.should_stop():
        return {}
    monitor.report("Comparing the domains")
    table = shuffled(table, _MOST_ROWS)
    as_read = model.coding.encode(table.values)[:-1]
    latent = model.noise(table.values, table.domain_of_row).T[[node.columns[0] for node in model.coding.nodes]]
    place = np.argsort(model.coding.positions)
    for domain, node in table.intervened:
        latent[place[table.nodes.index(node)], table.domain_of_row == table.domains.index(domain)] = np.nan
    reference, *others = (np.flatnonzero(table.domain_of_row == domain) for domain in range(len(table.domains)))
    others = [rows for rows in others if min(len(rows), len(reference)) >= FEWEST_ROWS]
    views, distances = (as_read, latent), []
    for rows in others:
        if monitor.should_stop():
            return {}
        distances.append([proxy_a_distance(view[:, reference].T, view[:, rows].T, max_rows=_ROWS) for view in views])
    if not distances:
        return {}
    before, after = np.mean(distances, axis=0).tolist()
    return {"a_distance_before": before, "a_distance_after": after}
