"""Writes format-N.json, which every later release must open, and a digest of the rows that its model draws."""

from pathlib import Path

import causalvae as cv
from causalvae._io.saved.results import FORMAT_VERSION

# Small, and yet it uses every part of the format.
simulation = cv.simulate(
    nodes=6, rows=900, edges_per_node=1, mechanism="gp", categorical=0.3, missing=0.03, domains=2, modalities=2
)
result = cv.learn(simulation.data, bootstrap=2, **simulation.options)
path = Path(__file__).with_name(f"format-{FORMAT_VERSION}.json")
result.save(path)
quartiles = result.sample(20_000).select_dtypes("number").quantile([0.25, 0.5, 0.75])
quartiles.to_csv(path.with_suffix(".quartiles.csv"), index=False, float_format="%.5g")
