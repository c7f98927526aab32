"""Directions on the Tübingen cause-effect pairs (Mooij et al. 2016), from the copy that cdt ships.

python docs/studies/pairs.py
"""

from collections import Counter
from importlib.metadata import distribution

import numpy as np
import pandas as pd

import causalvae as cv

folder = distribution("cdt").locate_file("cdt/data/resources")
pairs, targets = (pd.read_csv(f"{folder}/Tuebingen_{part}.csv") for part in ("pairs", "targets"))
verdicts = Counter()
for a, b, target in zip(pairs["A"], pairs["B"], targets.iloc[:, 1], strict=True):
    edges = cv.learn(pd.DataFrame({"a": np.array(a.split(), float), "b": np.array(b.split(), float)})).edges
    if edges.empty or edges["oriented_by"][0] == "none":
        verdicts["open"] += 1
    else:
        verdicts["right" if (edges["source"][0] == "a") == (target > 0) else "wrong"] += 1
print(dict(verdicts), f"score {(verdicts['right'] + verdicts['open'] / 2) / verdicts.total():.3f}")
