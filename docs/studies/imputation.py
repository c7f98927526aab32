"""`impute` beside the best linear prediction, and the coverage of its intervals.

python docs/studies/imputation.py
"""

import numpy as np

import causalvae as cv

ROWS = 2000


def best_linear(values, mean, covariance):
    filled = values.copy()
    for row in filled:
        gaps = np.isnan(row)
        slopes = np.linalg.solve(covariance[~gaps][:, ~gaps], covariance[~gaps][:, gaps])
        row[gaps] = mean[gaps] + (row[~gaps] - mean[~gaps]) @ slopes
    return filled


for name, options in {
    "linear, absent blocks": {"modalities": 4},
    "linear, scattered gaps": {"missing": 0.15},
    "curves, absent blocks": {"modalities": 4, "mechanism": "gp"},
}.items():
    # The same model at any number of rows, so a huge draw gives its true mean and covariance.
    simulation, population = (cv.simulate(rows=rows, units="standard", **options) for rows in (ROWS, 400_000))
    columns = list(simulation.data.columns)
    whole, values = simulation.complete[columns].to_numpy(), simulation.data.to_numpy()
    gaps, many = np.isnan(values), population.complete[columns]
    filled, spread = cv.learn(simulation.data, **simulation.options).impute(simulation.data, uncertainty=True)
    error = (filled[columns].to_numpy() - whole)[gaps]
    least = (best_linear(values, many.mean().to_numpy(), many.cov().to_numpy()) - whole)[gaps]
    covered = np.abs(error) <= 1.645 * spread[columns].to_numpy()[gaps]
    print(f"{name}: error {np.sqrt((error**2).mean() / (least**2).mean()):.3f} times; coverage {covered.mean():.3f}")
