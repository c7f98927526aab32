"""CML on the UCI Multiple Features digits: no ranking, the confidence form and the entropy form, on the same chain.

    python docs/studies/mfeat.py FOLDER

FOLDER holds fac.csv, fou.csv, kar.csv, mor.csv, pix.csv, zer.csv and labels.csv, each with a header.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import causalvae as cv

SETTINGS = {"weight 0": {"weight": 0}, "confidence": {"form": "confidence"}, "entropy": {"form": "entropy"}}


def main(folder: Path) -> None:
    views = [pd.read_csv(folder / f"{name}.csv").to_numpy() for name in ("fac", "fou", "kar", "mor", "pix", "zer")]
    labels = pd.read_csv(folder / "labels.csv")["label"].to_numpy()
    for name, settings in SETTINGS.items():
        reports = []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels):
            model = cv.CmlClassifier(**settings).fit([view[train] for view in views], labels[train])
            reports.append(model.report([view[test] for view in views], labels[test]))
        mean = pd.concat(reports).groupby("modalities").mean()
        print(f"\n{name}: VRR {np.nanmean(mean['vrr']):.4f}\n{mean.drop(columns='pairs').round(4)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
