"""The figures of time.md: the coverage of intervals, the walks that are recognised, and the time of a run."""

import resource
import time

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import causalvae as cv

DRAWS = 40


def coverage(**options: int) -> float:
    """Of the 90% interval of one true edge's slope, at its lag, with the true graph and in each of many systems."""
    hits = []
    for seed in range(DRAWS):
        case = cv.simulate(nodes=2, edges_per_node=0.5, seed=seed, **options)
        edge = case.truth[case.truth["source"] != case.truth["target"]].iloc[0]
        result = cv.fit(case.data, case.truth, **case.options)
        low, high = result.effect(edge["source"], edge["target"], horizon=edge.get("lag")).total_interval
        hits.append(low <= edge["slope"] <= high)
    return float(np.mean(hits))


def taken_for_walks(memory: float, steps: int = 100) -> float:
    """The share of 200 unrelated series that keep this much of themselves from step to step."""
    count = 0
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=(steps, 10))
        frame = pd.DataFrame(lfilter([1], [1, -memory], noise, axis=0)).assign(step=range(steps))
        notes = cv.learn(frame, time="step", mechanism="linear", hidden="off").notes
        count += sum(note.count("'") // 2 for note in notes if "no steady level" in note)
    return count / 200


def seconds(**options: int) -> float:
    case, start = cv.simulate(nodes=20, edges_per_node=1.5, **options), time.process_time()
    cv.learn(case.data, **case.options)
    return time.process_time() - start


if __name__ == "__main__":
    for options in ({"lags": 2, "rows": 300}, {"lags": 1, "subjects": 100, "rows": 600}, {"subjects": 20, "rows": 400}):
        print(options, f"coverage {coverage(**options):.0%}", flush=True)
    for memory in (1, 0.8, 0.5):
        print(f"memory {memory}: {taken_for_walks(memory):.0%} taken for walks", flush=True)
    sizes = [{"lags": 3, "rows": rows} for rows in (10_000, 100_000)]
    for options in (*sizes, *({"lags": 1, "subjects": count, "rows": 6 * count} for count in (2000, 20_000))):
        print(options, f"{seconds(**options):.1f} s, {resource.getrusage(0).ru_maxrss / 1e6:.2f} GB so far", flush=True)
