"""A factor model in which each column measures one trait, as the items of a questionnaire do."""

import numpy as np

from causalvae._data.time.common_factors import factor_analysis

_LEAST_VARIANCE = 0.05  # of any blend of the traits


def cluster_factors(covariance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Loadings, noises and the traits' covariance, for up to `count` clusters by average linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage  # few tables come this far

    scale = np.sqrt(covariance.diagonal())
    distances = 1 - np.abs(covariance / scale / scale[:, None])[np.triu_indices(len(scale), 1)]
    labels = fcluster(linkage(distances.clip(0), "average"), count, "maxclust")
    clusters = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
    loadings = np.zeros((len(scale), len(clusters)))
    for trait, items in enumerate(clusters):
        loadings[items, trait] = factor_analysis(covariance[np.ix_(items, items)], 1)[0][:, 0]
    noise, scoring = covariance.diagonal() - (loadings**2).sum(axis=1), np.linalg.pinv(loadings)
    sizes, axes = np.linalg.eigh(scoring @ (covariance - np.diag(noise)) @ scoring.T)
    return loadings, noise, axes * np.maximum(sizes, _LEAST_VARIANCE) @ axes.T
