"""What CML changes: the graph, the filled cells, and the ranking of their confidence.

python docs/studies/cml.py
"""

import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import causalvae as cv

DRAWS = 3


def encoder_serves(result):
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder) / "result.json")
        return bool(json.loads(path.read_bytes())["model"]["gap_encoders"])


rows = []
for seed, mechanism, cml in product(range(DRAWS), ("auto", "linear"), ("off", "confidence", "entropy")):
    simulation = cv.simulate(nodes=9, rows=1000, modalities=3, mechanism="gp", units="standard", seed=seed)
    result = cv.learn(simulation.data, mechanism=mechanism, cml=cml, hidden="off", **simulation.options)
    error = (result.impute(simulation.data) - simulation.complete)[simulation.data.isna()].stack()
    figures = {"shd": cv.evaluate(result, simulation.truth).shd, "error": np.sqrt((error**2).mean())}
    rows.append({"mechanism": mechanism, "cml": cml, **figures, **result.figures, "serves": encoder_serves(result)})
by_setting = pd.DataFrame(rows).groupby(["mechanism", "cml"], sort=False)
print(f"Means\n{by_setting.mean().round(3).to_string()}\nStandard errors\n{by_setting.sem().round(3).to_string()}")
