"""How often a link of a given stability is true, and what the resamples cost.

python docs/studies/stability.py [SEEDS]
"""

import sys
import time

import pandas as pd

import causalvae as cv

RESAMPLES = 20
SHAPE = {"nodes": 10, "rows": 300}
KINDS = {
    "linear, normal noise": {},
    "linear, other noises": {"noise": "mixed"},
    "smooth curves": {"mechanism": "gp"},
    "interactions": {"mechanism": "mlp"},
    "categories and gaps": {"categorical": 0.3, "missing": 0.05},
}


def cpu_seconds(work):
    before = time.process_time()
    outcome = work()
    return outcome, time.process_time() - before


def links(kind, seed):
    """Every pair that the graph or any resample links, and the time of the run over that of one fit."""
    simulation = cv.simulate(**SHAPE, **KINDS[kind], seed=seed)
    _, once = cpu_seconds(lambda: cv.learn(simulation.data))
    result, whole = cpu_seconds(lambda: cv.learn(simulation.data, bootstrap=RESAMPLES, jobs=1))
    true, drawn = (set(map(frozenset, e[["source", "target"]].to_numpy())) for e in (simulation.truth, result.edges))
    stability = (result.direction_shares + result.direction_shares.T).stack().round(4)
    rows = [
        {"kind": kind, "stability": share, "true": {a, b} in true, "drawn": {a, b} in drawn}
        for (a, b), share in stability.items()
        if a < b and (share > 0 or {a, b} in drawn)
    ]
    return pd.DataFrame(rows), {"kind": kind, "one fit": once, "resamples / one fit": whole / once - 1}


if __name__ == "__main__":
    cv.learn(cv.simulate(nodes=4, rows=100, mechanism="gp").data)  # imports and compiles
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
    tables, times = zip(*(links(kind, seed) for kind in KINDS for seed in seeds), strict=True)
    found = pd.concat(tables)
    found["band"] = pd.cut(found.stability, [0, 0.2, 0.5, 0.8, 1.01], right=False)
    figures = {"links": "size", "share true": "mean"}
    for title, rows, by in [
        ("Edges of the graph", found[found.drawn], "band"),
        ("Pairs that any resample links", found, "band"),
        ("Pairs with stability of 0.8 or more", found[found.stability >= 0.8], "kind"),
    ]:
        print(f"\n{title}\n{rows.groupby(by, observed=False, sort=by == 'band').true.agg(**figures).round(2)}")
    print(f"\nCPU seconds, one worker\n{pd.DataFrame(times).groupby('kind', sort=False).mean().round(1)}")
