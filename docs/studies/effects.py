"""How close effects come to the truth, and how often their intervals cover it. Every graph is learned.

python docs/studies/effects.py [STUDY[=DRAWS]]...

The studies are arms, dose, instrument, subjects, villages, dropout, unknown, speed and scale.
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalvae as cv
from causalvae._stats.regression import least_squares, with_constant

ROWS = 1000
CONFOUNDERS = ["a", "b", "c"]


def confounders(rng, rows):
    """Three columns, and their curved pull on the cause and on the outcome."""
    a, b, c = rng.normal(size=(3, rows))
    return {"a": a, "b": b, "c": c}, np.sin(1.5 * a) + 0.6 * np.abs(b) + 0.3 * a * c - 0.5, a + b**2 + 0.7 * a * c


def skewed(rng, rows):
    return rng.lognormal(0, 0.8, rows)


def arms(rng, rows=ROWS):
    columns, pull, push = confounders(rng, rows)
    t = rng.random(rows) < expit(pull)
    y = t * (1 + 0.5 * columns["c"]) + push + skewed(rng, rows)
    return pd.DataFrame(columns | {"t": t.astype(int), "y": y, "after": y + 2 * rng.normal(size=rows)})


def dose(rng, rows=ROWS):
    columns, pull, push = confounders(rng, rows)
    t = pull + rng.normal(size=rows)
    return pd.DataFrame(columns | {"t": t, "y": t + push + skewed(rng, rows)})


def instrument(rng, rows=ROWS):
    columns, pull, push = confounders(rng, rows)
    z, unseen = rng.random(rows) < expit(columns["a"]), rng.normal(size=rows)
    t = z + pull + unseen + 0.5 * rng.normal(size=rows)
    return pd.DataFrame(columns | {"z": z.astype(int), "t": t, "y": t + push + unseen + skewed(rng, rows)})


def subjects(rng, rows=ROWS, visits=8):
    """Each subject has a level, which raises both the cause and the outcome, and an effect of its own."""
    columns, pull, push = confounders(rng, rows)
    who = np.arange(rows) // visits
    level, own = rng.normal(size=(2, who[-1] + 1))[:, who]
    t = pull + level + rng.normal(size=rows)
    return pd.DataFrame(columns | {"who": who, "t": t, "y": (1 + 0.3 * own) * t + push + level + skewed(rng, rows)})


def villages(rng, rows=ROWS, count=12):
    """Whole villages are treated, and each has a level of its own."""
    village = rng.integers(count, size=rows)
    t, a = rng.permutation(count)[village] % 2, rng.normal(size=rows)
    y = t + a + 0.5 * rng.normal(size=count)[village] + skewed(rng, rows)
    return pd.DataFrame({"a": a, "village": [f"v{at}" for at in village], "t": t, "y": y})


def dropout(rng, rows=ROWS):
    """Those who do badly at an interim visit tend to miss the last one."""
    t, a = rng.integers(2, size=rows), rng.normal(size=rows)
    interim = t + rng.normal(size=rows)
    y = np.where(rng.random(rows) < expit(-1.5 * interim), np.nan, interim + a + 0.5 * rng.normal(size=rows))
    return pd.DataFrame({"a": a, "t": t, "after": interim, "y": y})


def coverage(draw, draws=100, learning=(), **asking):
    """The true effect is 1. The graph is learned from a draw of its own, given the order of the columns."""
    first, found = draw(np.random.default_rng(draws)), []
    earlier = [name for name in (*CONFOUNDERS, "z") if name in first]
    order = {"before": earlier, "after": ["after"] if "after" in first else []}
    result = cv.learn(first, **order | dict(learning))
    for seed in range(draws):
        effect = result.effect("t", "y", data=draw(np.random.default_rng(seed)), **asking)
        crude = effect.estimates["crude"]
        answers = [(effect.total, effect.total_interval), (crude.total, crude.interval)]
        found.append([(total - 1, low <= 1 <= high) for total, (low, high) in answers])
    for name, (errors, covered) in zip(("answer", "crude"), np.transpose(found, (1, 2, 0)), strict=True):
        print(
            f"{draw.__name__}, {name}: covers {covered.mean():.1%} of {draws}; bias {np.mean(errors):+.3f}, "
            f"RMSE {np.mean(errors**2) ** 0.5:.3f}"
        )


def unknown(draws=50, rows=600):
    """With no knowledge: 8 columns and 12 edges, a third of them weak, so that there are mediators and colliders.

    Odd draws have skewed noise. Three pairs of each table are asked, with the cause earlier in the true order.
    """
    found = []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        weights, pairs = np.zeros((8, 8)), np.transpose(np.triu_indices(8, 1))
        sizes = np.r_[rng.uniform(0.05, 0.15, 4), rng.uniform(0.3, 0.9, 8)] * rng.choice([-1, 1], 12)
        weights[tuple(rng.permutation(pairs)[:12].T)] = sizes
        totals, names = np.linalg.inv(np.eye(8) - weights), [f"x{at}" for at in rng.permutation(8)]
        noise = (rng.gamma(4, size=(rows, 8)) - 4) / 2 if seed % 2 else rng.normal(size=(rows, 8))
        data = pd.DataFrame(noise @ totals, columns=names)
        result = cv.learn(data[sorted(names)])
        for cause, outcome in rng.permutation(pairs)[:3]:
            low, high = result.effect(names[cause], names[outcome]).total_interval
            told = result.effect(names[cause], names[outcome], before=names[:cause], after=names[cause + 1 :])
            truth, ends = totals[cause, outcome], told.total_interval
            line = least_squares(with_constant(data[names[: cause + 1]].to_numpy()), data[names[outcome]].to_numpy())
            plain = abs(line.coefficients[-1] - truth) < 1.645 * line.covariance()[-1, -1] ** 0.5
            covers = low <= truth <= high, ends[0] <= truth <= ends[1], plain
            found.append((seed % 2, (high - low) / np.ptp(ends), *covers))
    skew, widths, covered, told, plain = np.transpose(found)
    for name, among in (("all", skew >= 0), ("normal noise", skew == 0), ("skewed noise", skew == 1)):
        print(
            f"unknown, {name}: covers {covered[among].mean():.1%} of {among.sum()}, at a median of "
            f"{np.median(widths[among]):.2f} times the width with the order told, which covers {told[among].mean():.1%}"
            f" (least squares: {plain[among].mean():.1%})"
        )


def speed(rows=10_000):
    """30 columns, each of which acts on the outcome. The graph is given."""
    rng = np.random.default_rng(0)
    data = arms(rng, rows).drop(columns="after")
    for spare in range(25):
        data[f"x{spare}"] = rng.normal(size=rows)
        data["y"] += 0.3 * np.tanh(data[f"x{spare}"])
    edges = [(name, "t") for name in CONFOUNDERS] + [(name, "y") for name in data if name != "y"]
    result = cv.fit(data, edges, mechanism="linear")
    for name, ask in (("effect", partial(result.effect, "t", "y")), ("drivers", partial(result.drivers, "y"))):
        started = time.process_time()
        ask()
        print(f"speed, {name}: {time.process_time() - started:.1f} s")


def scale(rows=1_000_000):
    """20 columns, of which 17 are adjusted for. The graph is learned from the first 5000 rows."""
    rng = np.random.default_rng(0)
    data = arms(rng, rows)
    for spare in range(14):
        data[f"x{spare}"] = rng.normal(size=rows)
        data["y"] += 0.3 * np.tanh(data[f"x{spare}"])
    result = cv.learn(data.head(5000), forbid=["y->t", "t->[abcx]*", "y->[abcx]*"], mechanism="linear")
    started = time.process_time()
    effect = result.effect("t", "y", data=data, adjust=[*CONFOUNDERS, "x*"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"scale: {effect.total:.4f} {effect.total_interval}, {time.process_time() - started:.0f} s, {peak:.2f} GB")


if __name__ == "__main__":
    studies = {
        "arms": partial(coverage, arms),
        "dose": partial(coverage, dose),
        "instrument": partial(coverage, instrument, instrument="z"),
        "subjects": partial(coverage, subjects, learning={"subject": "who"}),
        "villages": partial(coverage, villages),
        "dropout": partial(coverage, dropout, learning={"after": ["after", "y"]}),
        "unknown": unknown,
        "speed": speed,
        "scale": scale,
    }
    for word in sys.argv[1:] or studies:
        name, *size = word.split("=")
        studies[name](*map(int, size))
