"""DANN on two moons turned by 35°, beside the same network without reversal. Redraws the picture in the docs.

python docs/studies/two_moons.py
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import causalvae as cv
from causalvae.datasets import two_moons

SETTINGS = {"Without reversal": {"reversal": 0}, "DANN": {}}


def draw(axes, model, source, labels, target):
    across, up = np.meshgrid(np.linspace(-2, 2, 200), np.linspace(-1.5, 1.5, 150))
    chance = model.predict_proba(np.column_stack([across.ravel(), up.ravel()]))[:, 1].reshape(across.shape)
    axes.contourf(across, up, chance, [-1, 0.5, 2], colors=["tab:blue", "tab:orange"], alpha=0.15)
    for label, colour in enumerate(["tab:blue", "tab:orange"]):
        axes.scatter(*source[labels == label].T, s=7, color=colour, label=f"source, class {label}")
    axes.scatter(*target.T, s=9, color="black", marker="x", linewidths=0.6, label="target, no labels")
    axes.set(xticks=[], yticks=[], aspect="equal")


def main():
    runs = [two_moons(seed=seed) for seed in range(10)]
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (name, settings) in zip(figure.subplots(1, 2), SETTINGS.items(), strict=True):
        models = [cv.DannClassifier(seed=seed, **settings).fit(*run[:3]) for seed, run in enumerate(runs)]
        scores = [model.score(*run[2:]) for model, run in zip(models, runs, strict=True)]
        print(f"{name}: median {np.median(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}")
        draw(axes, models[0], *runs[0][:3])
        axes.set_title(f"{name}: target accuracy {scores[0]:.2f}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(Path(__file__).parents[1] / "pictures" / "two-moons.png", dpi=110)


if __name__ == "__main__":
    main()
