"""What each stage of the default learner earns: the table under "What each stage adds" in benchmark.md.

python docs/studies/stages.py [STAGE]...
"""

import sys
import time

import numpy as np
import pandas as pd

import causalvae as cv
from causalvae._lab.cases import SIMULATIONS
from causalvae._run import run
from causalvae._settings import Settings

DRAWS = 3


def simulated(case, **changes):
    def draw(seed):
        simulation = cv.simulate(seed=seed, **SIMULATIONS[case] | changes)
        return simulation.data, simulation.options, simulation.truth

    return draw


def acting_only_together(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, 2000))
    data = pd.DataFrame({"a": a, "b": b, "y": (a == b) + rng.normal(size=2000)})
    return data, {}, [("a", "y"), ("b", "y")]


def with_opposite_slopes(seed):
    site, (a, b, noise) = np.arange(2000) % 2, np.random.default_rng(seed).normal(size=(3, 2000))
    data = pd.DataFrame({"site": site, "a": a, "b": b, "y": 0.2 * (2 * site - 1) * a + b + noise})
    return data, {"domain": "site"}, [("a", "y"), ("b", "y")]


def fading_by_degrees(seed):
    rng, names = np.random.default_rng(seed), np.array(list("abcdefghijkl"))
    slopes = np.triu(rng.random((12, 12)) < 0.4, 2) * 0.13 + np.eye(12, k=1) * 0.4
    data = pd.DataFrame(np.round(2 * rng.normal(size=(800, 12)) @ np.linalg.inv(np.eye(12) - slopes)), columns=names)
    return data, {}, names[np.argwhere(slopes)].tolist()


# Each stage on the kind of table that it is for.
TABLES = {
    "align": simulated("domains-bent"),
    "dominant-causes": simulated("hidden-wide", nodes=150),
    "curves": simulated("paper-cos"),
    "wide-causes": simulated("hidden-curved"),
    "train": simulated("domains-bent"),
    "absent-blocks": simulated("modalities", nodes=16, mechanism="gp"),
    "joint-causes": acting_only_together,
    "hill-climb": simulated("heteroscedastic"),
    "unscreened-causes": simulated("mlp"),
    "hidden-causes": simulated("hidden-few"),
    "all-rows": simulated("gauss", rows=200_000, effect_size=0.03),
    "faint-edges": simulated("gauss", nodes=50, effect_size=0.2),
    "opposite-slopes": with_opposite_slopes,
    "orient": simulated("domains"),
    "fading-links": fading_by_degrees,
}


def measured(data, options, truth, without):
    """`shd_half`, and seconds."""
    started = time.process_time()
    found = cv.evaluate(run(data, Settings(**options), ablation={"without": without}, with_summaries=False), truth)
    return (found.shd + found.shd_strict) / 2, time.process_time() - started


if __name__ == "__main__":
    for stage in sys.argv[1:] or TABLES:
        draws = [TABLES[stage](seed) for seed in range(DRAWS)]
        for without in ((), (stage,)):
            errors, seconds = np.mean([measured(*draw, without) for draw in draws], axis=0)
            print(f"{'without' if without else 'with'} {stage}: {errors:.1f} in {seconds:.0f} s", flush=True)
