"""Cheap looks at a residual, which spare most fits their dearer terms."""

import numpy as np

from causalvae._mechanisms.sample import Sample
from causalvae._mechanisms.terms import joint_inputs

_MOST_JOINT_INPUTS = 12


def stands_out(z_scores: np.ndarray, margin: float) -> bool:
    """Whether some leading run of independent z-scores is larger than chance makes them."""
    return bool((z_scores**2 - 2).cumsum().max(initial=0) > margin)


def interact(sample: Sample, parents: tuple[int, ...], residual: np.ndarray) -> bool:
    """Whether products of the parents explain some of the residual."""
    points = joint_inputs(sample, parents)
    if len(points) > _MOST_JOINT_INPUTS:
        return False
    bounded = np.tanh((points - points.mean(axis=1, keepdims=True)) / 1.5)
    powers = np.concatenate([bounded, bounded**2 - (bounded**2).mean(axis=1, keepdims=True)])
    sizes = np.einsum("fr,fr->f", powers, powers) / sample.rows
    chance = np.outer(sizes[: len(points)], sizes) * (residual @ residual) + 1e-18
    return bool(np.maximum(((bounded * residual) @ powers.T) ** 2 / chance - 3, 0).sum() > 6 + len(points))
