"""How close effects come to the truth, and how often their intervals cover it.

python docs/studies/effects.py [accuracy] [coverage] [dose]
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import causalvae as cv


def learn_with_true_graph(simulation, **options):
    edges = set(zip(simulation.truth.source, simulation.truth.target, strict=True))
    others = set(permutations(simulation.data.columns, 2)) - edges
    return cv.learn(simulation.data, require=edges, forbid=others, **options)


def true_effects(simulation):
    """The sum over paths of the products of slopes, for each pair with a path, and the same in standard units."""
    names, spread = simulation.data.columns, simulation.data.std()
    slopes = simulation.truth.pivot(index="source", columns="target", values="slope")
    slopes = slopes.reindex(index=names, columns=names).fillna(0).to_numpy()
    totals = sum(np.linalg.matrix_power(slopes, length) for length in range(1, len(names)))
    for i, j in np.argwhere(totals):
        yield names[i], names[j], totals[i, j], totals[i, j] * spread.iloc[i] / spread.iloc[j]


def accuracy():
    found = []
    for seed in range(5):
        simulation = cv.simulate(nodes=10, rows=5000, seed=seed)
        result = learn_with_true_graph(simulation)
        for cause, outcome, truth, size in true_effects(simulation):
            found.append((abs(result.effect(cause, outcome).total / truth - 1), abs(size)))
    error, size = np.transpose(found)
    for name, chosen in (("all", size > 0), ("of 0.2 sd or more", size >= 0.2)):
        within = np.mean(error[chosen] <= 0.05)
        print(f"{chosen.sum()} effects, {name}: median error {np.median(error[chosen]):.1%}, {within:.0%} within 5%")
    print(f"largest error in standard deviations: {(error * size).max():.3f}")


def coverage():
    covered = []
    for seed in range(100):
        simulation = cv.simulate(nodes=6, rows=1000, edges_per_node=1.5, seed=seed)
        result = learn_with_true_graph(simulation, mechanism="linear", bootstrap=20, jobs=1, seed=seed)
        effects = list(true_effects(simulation))
        for chosen in np.random.default_rng(seed).permutation(len(effects))[:3]:
            cause, outcome, truth, _ = effects[chosen]
            low, high = result.effect(cause, outcome).total_interval
            covered.append(low <= truth <= high)
    print(f"90% intervals cover {np.mean(covered):.1%} of {len(covered)} effects")


def dose():
    rng = np.random.default_rng(0)
    severity, access, *noise = rng.normal(size=(5, 2000))

    def recovery(dose):
        level = 2 * np.tanh(dose) + 0.5 * noise[1]
        return level, level - 0.15 * dose**2 - 3 * severity + 0.5 * noise[2]

    given = severity + 0.7 * access + 0.6 * noise[0]
    level, outcome = recovery(given)
    data = pd.DataFrame({"severity": severity, "access": access, "dose": given, "level": level, "recovery": outcome})
    effect = cv.learn(data).effect("dose", "recovery")
    doses, fitted = np.transpose(effect.curve)
    true = np.array([recovery(dose)[1].mean() for dose in doses])
    print(f"largest gap: {np.abs(fitted - true).max() / np.ptp(true):.1%} of the true curve's range")
    slopes = np.polyfit(given, outcome, 1)[0], effect.total, np.polyfit(doses, true, 1)[0]
    print("slope: naive {:+.3f}, learned {:+.3f}, true {:+.3f}".format(*slopes))

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="dose", ylabel="mean recovery")
    binned = data.groupby(pd.qcut(given, 10), observed=True).mean()
    axes.plot(binned.dose, binned.recovery, "s:", color="0.55", label="observed, confounded by severity")
    axes.plot(doses, true, color="black", label="true response")
    axes.plot(doses, fitted, "o", color="tab:blue", label="effect.curve")
    axes.legend(frameon=False, loc="lower center")
    figure.savefig(Path(__file__).parents[1] / "pictures" / "dose-response.png", dpi=110)


if __name__ == "__main__":
    studies = {"accuracy": accuracy, "coverage": coverage, "dose": dose}
    for name in sys.argv[1:] or studies:
        studies[name]()
