"""How often the model checks flag data that fit, and how often they catch data that do not.

python docs/studies/checks.py
"""

import numpy as np
import pandas as pd

import causalvae as cv

ROWS = 1000
FITTING = {
    "linear, normal noise": {},
    "linear, other noises": {"noise": "mixed"},
    "smooth curves": {"mechanism": "gp"},
    "skewed readings": {"skewed": 0.5},
}


def hidden_cause(rng, noise):
    """x → a ← hidden → b ← y"""
    x, y, hidden, own_a, own_b = noise(rng, (5, ROWS))
    return pd.DataFrame({"x": x, "y": y, "a": x + hidden + 0.5 * own_a, "b": y + hidden + 0.5 * own_b})


def normal(rng, shape):
    return rng.normal(size=shape)


def uniform(rng, shape):
    return rng.uniform(-(3**0.5), 3**0.5, shape)


def curved(rng):
    a, noise = normal(rng, (2, ROWS))
    return pd.DataFrame({"a": a, "b": a + 0.3 * a**2 + noise})


MISFITS = {
    "hidden cause, edge forbidden": (lambda rng: hidden_cause(rng, normal), ["a->b", "b->a"]),
    "hidden cause, uniform noise": (lambda rng: hidden_cause(rng, uniform), []),
    "hidden cause, normal noise": (lambda rng: hidden_cause(rng, normal), []),
    "a missing curve": (curved, []),
}


def flagged_nodes(result):
    checks = result.checks
    return {*checks.node, *checks.other[checks.kind == "residual"]}


def main():
    for name, options in FITTING.items():
        results = [cv.learn(cv.simulate(nodes=20, rows=ROWS, seed=seed, **options).data) for seed in range(5)]
        print(f"{name}: {sum(len(flagged_nodes(result)) for result in results)} of 100 nodes flagged", flush=True)
    for name, (draw, forbid) in MISFITS.items():
        tables = (draw(np.random.default_rng(seed)) for seed in range(10))
        results = [cv.learn(table, mechanism="linear", forbid=forbid) for table in tables]
        caught, found = sum(not r.checks.empty for r in results), sum(not r.hidden.empty for r in results)
        print(f"{name}: flagged in {caught} of 10, a hidden cause in {found}", flush=True)


if __name__ == "__main__":
    main()
