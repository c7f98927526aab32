"""How many experiments it takes to direct every edge, by three ways of choosing the next. About three minutes.

Each system is linear with normal noise, so rows alone leave many directions open. An experiment adds 500 rows in which
one column is set at random, and the graph is then learned again from all rows.
"""

import numpy as np
import pandas as pd

import causalvae as cv

NODES, ROWS, NEW_ROWS, SYSTEMS = 10, 2000, 500, 12
NAMES = [f"x{at}" for at in range(NODES)]


def system(rng):
    """A tree with a few triangles. It has no collider, which would give directions away."""
    slopes = np.zeros((NODES, NODES))
    for node in range(1, NODES):
        parent = rng.integers(node)
        causes = [parent, *(np.flatnonzero(slopes[:, parent])[:1] if rng.random() < 0.25 else ())]
        slopes[causes, node] = rng.uniform(0.4, 0.8, len(causes))
    order = rng.permutation(NODES)
    return slopes[np.ix_(order, order)]


def rows_of(slopes, count, rng, set_column=None):
    slopes = slopes * (np.array(NAMES) != set_column)
    values = rng.normal(size=(count, NODES)) @ np.linalg.inv(np.eye(NODES) - slopes)
    return pd.DataFrame(values, columns=NAMES).assign(condition=set_column or "none")


def ranked(result, _):
    return list(result.experiments.column)


def best_connected(result, _):
    return list((result.adjacency.sum() + result.adjacency.sum(axis=1)).sort_values(ascending=False).index)


def at_random(_, rng):
    return list(rng.permutation(NAMES))


def experiments_needed(seed, choose):
    """Also the arrows that are backwards at the end."""
    rng = np.random.default_rng(seed)
    slopes = system(rng)
    table, done = rows_of(slopes, ROWS, rng), []
    result = cv.learn(table[NAMES], hidden="off", mechanism="linear")
    while (result.edges.oriented_by == "none").any() and (left := [c for c in choose(result, rng) if c not in done]):
        done.append(str(left[0]))
        table = pd.concat([table, rows_of(slopes, NEW_ROWS, rng, done[-1])])
        options = {"domain": "condition", "intervened": [(column, column) for column in done]}
        result = cv.learn(table, hidden="off", mechanism="linear", **options)
    return len(done), (result.adjacency.loc[NAMES, NAMES].to_numpy().T * slopes != 0).sum()


if __name__ == "__main__":
    print("choice, experiments, standard error, arrows backwards")
    for choose in (ranked, best_connected, at_random):
        counts, backwards = np.transpose([experiments_needed(seed, choose) for seed in range(SYSTEMS)])
        print(
            f"{choose.__name__}, {counts.mean():.1f}, {counts.std(ddof=1) / SYSTEMS**0.5:.1f}, {backwards.mean():.1f}",
            flush=True,
        )
