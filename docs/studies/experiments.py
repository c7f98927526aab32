"""How many experiments it takes to direct the open edges, by three ways of choosing the next.

python docs/studies/experiments.py                       simulations; about three minutes
python docs/studies/experiments.py sachs FOLDER [DRAWS]  the folder has data.csv, with a condition, and truth.csv
python docs/studies/experiments.py chamber FOLDER [DRAWS]

Each simulated system is linear with normal noise, so rows alone leave many directions open. An experiment adds 500 rows
in which one column is set at random, and the graph is then learned again from all rows.
"""

import sys
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

import causalvae as cv

NODES, ROWS, NEW_ROWS, SYSTEMS = 10, 2000, 500, 12
NAMES = [f"x{at}" for at in range(NODES)]
CONDITION_ROWS, RANDOM_ORDERS = 400, 4
DRUGS = {"akt": "aktinhib", "pkc": "g0076", "pip2": "psitect", "mek": "u0126", "pip3": "ly"}
KNOBS = ["red", "green", "blue", "pol_1", "pol_2", "l_11", "l_12", "l_21", "l_22", "l_31", "l_32"]
# The condition without an experiment, and the one that sets each column.
REAL = {
    "sachs": ("cd3_cd28", {column: f"cd3_cd28+{drug}" for column, drug in DRUGS.items()}),
    "chamber": ("uniform_reference", {column: f"uniform_{column}_mid" for column in KNOBS}),
}
MOST_FOR_BEST = 5  # conditions; the best order takes a run for every subset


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


def revealed(data, truth, reference, conditions, seed):
    """The experiments that each choice needs to settle half of what all settle, and the claimed arrows after all."""
    data, rng = data.groupby("condition").sample(CONDITION_ROWS, random_state=seed), np.random.default_rng(seed)

    @cache
    def learned(done):
        rows = data[data.condition.isin([reference, *map(conditions.get, done)])]
        if not done:
            return cv.learn(rows, ignore="condition", hidden="off")
        intervened = [(conditions[column], column) for column in sorted(done)]
        return cv.learn(rows, domain="condition", reference=reference, intervened=intervened, hidden="off")

    def open_links(done):
        edges = learned(frozenset(done)).edges.query("oriented_by == 'none'")
        return set(map(frozenset, zip(edges.source, edges.target, strict=True)))

    def open_edges(done):
        """Of those that were open at first. More rows also bring new links, which no choice was meant to settle."""
        return len(open_links([]) & open_links(done))

    goal = (open_edges([]) + open_edges(conditions)) / 2

    def needed(choose):
        done = []
        while open_edges(done) > goal:
            wanted = [*choose(learned(frozenset(done)), rng), *rng.permutation(list(conditions))]
            done.append(str(next(column for column in wanted if column in conditions and column not in done)))
        return len(done)

    found = {"ranked": needed(ranked), "best_connected": needed(best_connected)}
    if len(conditions) <= MOST_FOR_BEST:
        counts = [needed(lambda *_, order=order: order) for order in permutations(conditions)]
        found["best"] = min(counts)
    else:
        counts = [needed(lambda *_: []) for _ in range(RANDOM_ORDERS)]
    found["at_random"] = np.mean(counts)
    edges = learned(frozenset(conditions)).edges.query("oriented_by != 'none'")
    arrows = [(a, b) for a, b in zip(edges.source, edges.target, strict=True) if {a, b} & set(conditions)]
    right, backwards = sum((a, b) in truth for a, b in arrows), sum((b, a) in truth for a, b in arrows)
    return found | {"open": open_edges([]), "left": open_edges(conditions), "right": right, "backwards": backwards}


def real(name, folder, draws=3):
    data, truth = (pd.read_csv(Path(folder) / f"{part}.csv") for part in ("data", "truth"))
    truth = set(zip(truth.source, truth.target, strict=True))
    table = pd.DataFrame([revealed(data, truth, *REAL[name], seed) for seed in range(int(draws))])
    print(table.to_string(), table.mean().round(2).to_string(), sep="\n")


def simulations():
    print("choice, experiments, standard error, arrows backwards")
    for choose in (ranked, best_connected, at_random):
        counts, backwards = np.transpose([experiments_needed(seed, choose) for seed in range(SYSTEMS)])
        print(
            f"{choose.__name__}, {counts.mean():.1f}, {counts.std(ddof=1) / SYSTEMS**0.5:.1f}, {backwards.mean():.1f}",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        real(*sys.argv[1:])
    else:
        simulations()
