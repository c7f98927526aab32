"""Hidden causes on fresh simulations. Run with one or more of: invented, training, adversary, wide."""

import resource
import sys
import time

import numpy as np
import pandas as pd

import causalvae as cv
from causalvae._run import run
from causalvae._settings import Settings

WITH_NONE = [
    {},
    {"rows": 200},
    {"nodes": 8},
    {"nodes": 12, "edges_per_node": 3},
    {"graph": "scale-free"},
    {"nodes": 10, "noise": "mixed"},
    {"nodes": 10, "skewed": 0.5},
    {"nodes": 10, "mechanism": "gp"},
    {"nodes": 10, "mechanism": "mlp"},
    {"nodes": 10, "categorical": 0.3, "missing": 0.05},
]


def shd(result, truth):
    """An open true edge costs a half."""
    figures = cv.evaluate(result, truth)
    return (figures.shd + figures.shd_strict) / 2


def ablated(simulation, **ablation):
    return run(simulation.data, Settings(**simulation.options), ablation=ablation, with_summaries=False)


def invented():
    """Four draws of each of ten kinds of table that have no hidden cause."""
    for recipe in WITH_NONE:
        results = [ablated(cv.simulate(seed=100 + seed, **recipe)) for seed in range(4)]
        causes = [result.hidden.hidden.nunique() for result in results]
        noisy = [int((result.columns.reading_noise > 0).sum()) for result in results]
        print(recipe, "hidden causes", causes, "noisy readings", noisy, flush=True)


def compare(draws, **arms):
    rows = [{arm: shd(ablated(one, **how), one.truth) for arm, how in arms.items()} for one in draws]
    frame = pd.DataFrame(rows)
    print(frame.T.to_string(), frame.mean().to_string(), sep="\n")
    print("standard error of the difference", frame.diff(axis=1).iloc[:, -1].sem(), flush=True)


def training():
    """Two wide causes that act through curves, with and without the trained encoder."""
    recipe = {"nodes": 20, "rows": 2000, "edges_per_node": 1.5, "mechanism": "gp", "wide": 2}
    compare((cv.simulate(seed=seed, **recipe) for seed in range(10)), closed_form={"without": ("train",)}, trained={})


def adversary():
    """One wide cause, at three sites whose instruments differ."""
    recipe = {"nodes": 12, "rows": 1500, "edges_per_node": 1.5, "mechanism": "gp", "wide": 1, "domains": 3}
    draws = (cv.simulate(seed=seed, shifts=["reading"], shifted=0.3, **recipe) for seed in range(10))
    compare(draws, without={"adversary": False}, adversary={})


def wide():
    simulation, began = cv.simulate(nodes=1000, rows=5000, edges_per_node=1.5, wide=3), time.process_time()
    result = ablated(simulation)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    sizes = result.hidden.groupby("hidden").size().tolist()
    print(f"SHD {shd(result, simulation.truth)}, causes of {sizes} columns, {seconds:.0f} CPU s, {peak:.1f} GB")


if __name__ == "__main__":
    np.seterr(all="ignore")
    for study in sys.argv[1:]:
        {"invented": invented, "training": training, "adversary": adversary, "wide": wide}[study]()
