"""Coverage of the designs' 90% intervals: python docs/studies/designs.py [DRAWS] [WORD]

Each study learns once, with no options but those of time and survival, and then asks the effect on fresh tables.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import causalvae as cv

PANEL, SERIES, SURVIVAL = {"time": "year", "subject": "unit"}, {"time": "day"}, {"survival": "y=event"}


def autoregression(rng, shape, memory):
    return lfilter([1], [1, -memory], rng.normal(size=(*shape[:-1], shape[-1] + 50)))[..., 50:]


def panel(rng, starts, years=12, factors=0):
    """Effects that grow and differ by unit, noise that lasts, and common factors that move each unit differently."""
    starts, units = np.array(starts, float)[:, None], len(starts)
    on = np.arange(years) >= starts
    effects = on * (1 + 0.3 * np.maximum(np.arange(years) - starts, 0)) * rng.uniform(0.5, 1.5, (units, 1))
    y = rng.normal(0, 3, (units, 1)) + rng.normal(size=years).cumsum() + effects
    y += autoregression(rng, y.shape, 0.5) * rng.uniform(0.5, 1.5, (units, 1))
    y += rng.normal(size=(units, factors)) @ rng.normal(size=(factors, years)).cumsum(axis=1)
    unit, year = np.indices(y.shape).reshape(2, -1)
    compared = on & ((~on).sum(axis=0) >= 2)
    return pd.DataFrame({"unit": unit, "year": year, "x": 1 * on.ravel(), "y": y.ravel()}), effects[compared].mean()


def cross_sections(rng):
    group, after = 1 * (rng.random((2, 800)) < [[0.8], [0.5]])
    y = 2 * group - after + group * after + rng.lognormal(0, 0.6, 800) * (2 - group)
    return pd.DataFrame({"group": group, "after": after, "x": group * after, "y": y}), 1


def series(rng, memory, related=1.2, trend=0.0, weekly=0.0):
    day = np.arange(200)
    other, on = 100 + rng.normal(size=200).cumsum(), 1 * (day >= 140)
    y = related * other + trend * day + weekly * (day % 7 >= 5) + 3 * on + autoregression(rng, (200,), memory)
    return pd.DataFrame({"day": pd.date_range("2024", periods=200), "other": other, "x": on, "y": y}), 3


def cutoff(rng, rows=2000, fuzzy=False, step=1e-6):
    mark, keen = (rng.normal(60, 12, rows) / step).round() * step, rng.normal(size=rows)
    on = 1 * (keen + 1.6 * (mark >= 65) > 0.8 if fuzzy else mark >= 65)
    y = 10 * np.sin(mark / 12) + 0.2 * np.maximum(mark - 65, 0) + 3 * on + 2 * keen + rng.normal(size=rows)
    return pd.DataFrame({"mark": mark, "x": on, "y": y}), 3


def survival(rng, rows=600):
    """The old get the drug more often, die sooner and leave sooner; and the drug's arm is followed for less long."""
    age = rng.normal(size=rows)
    drug = 1 * (age + rng.logistic(size=rows) > 0)
    life = rng.weibull(1.5, rows) * 25 * np.exp(0.3 * drug - 0.4 * age)
    followed = np.minimum(rng.uniform(0, np.where(drug, 40, 70)), rng.exponential(80 * np.exp(-0.4 * age)))
    ages, weights = np.polynomial.hermite_e.hermegauss(20)
    months = (np.arange(200)[:, None] + 0.5) / 10
    off, on = (np.exp(-((months / 25 / np.exp(0.3 * x - 0.4 * ages)) ** 1.5)) for x in (0, 1))
    truth = 20 * (on - off).mean(axis=0) @ weights / weights.sum()
    return pd.DataFrame({"age": age, "x": drug, "y": np.minimum(life, followed), "event": 1 * (life < followed)}), truth


NEVER = [np.inf]
STUDIES = {
    "Two waves, 40 of 60 units": (partial(panel, starts=[4, 8, np.inf] * 20), PANEL, {}),
    "Five of 30 units, each on its own date": (partial(panel, starts=[3, 5, 6, 7, 9] + NEVER * 25), PANEL, {}),
    "All 24 units in the end": (partial(panel, starts=[2, 4, 6, 8, 9, 10] * 4), PANEL, {}),
    "Three of 6 units": (partial(panel, starts=[6] * 3 + NEVER * 3), PANEL, {}),
    "Two surveys of two groups": (cross_sections, {}, {}),
    "One of 30 units, common factors": (partial(panel, starts=[20] + NEVER * 29, years=28, factors=2), PANEL, {}),
    "One of 8 units, common factors": (partial(panel, starts=[20] + NEVER * 7, years=28, factors=2), PANEL, {}),
    "Three of 25 units, common factors": (partial(panel, starts=[9] * 3 + NEVER * 22, factors=2), PANEL, {}),
    "Series beside a related one": (partial(series, memory=0), SERIES, {}),
    "Series with memory, trend and weekends": (partial(series, memory=0.7, trend=0.03, weekly=3), SERIES, {}),
    "Series that is a random walk": (partial(series, memory=1, related=0), SERIES, {}),
    "Cutoff, sharp": (cutoff, {}, {}),
    "Cutoff on whole marks, 400 rows": (partial(cutoff, rows=400, step=1), {}, {}),
    "Cutoff, fuzzy": (partial(cutoff, fuzzy=True), {}, {"cutoff": "mark=65"}),
    "Survival, confounded and unevenly censored": (survival, SURVIVAL, {"until": 20, "before": "age"}),
}


def main(draws="100", word=""):
    print("| Study | Design | Coverage | Bias | RMSE | Width | Seconds |\n|---|---|--:|--:|--:|--:|--:|")
    for name, (simulate, learning, asking) in STUDIES.items():
        if word not in name:
            continue
        rng, misses, designs = np.random.default_rng(0), [], set()
        result = cv.learn(simulate(rng)[0], **learning)
        started = time.process_time()
        for _ in range(int(draws)):
            data, truth = simulate(rng)
            effect = result.effect("x", "y", data=data, **asking)
            misses.append(np.subtract([effect.total, *effect.total_interval], truth))
            designs.add(effect.design)
        error, low, high = np.transpose(misses)
        print(
            f"| {name} | {', '.join(sorted(designs))} | {np.mean(low * high <= 0):.0%} | {error.mean():+.2f} "
            f"| {np.sqrt(np.mean(error**2)):.2f} | {np.median(high - low):.2f} "
            f"| {(time.process_time() - started) / int(draws):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
