"""Cheap looks at a residual, which spare most fits their dearer terms."""

from collections.abc import Iterable, Iterator

import numpy as np

from causalvae._mechanisms.sample import Sample
from causalvae._mechanisms.terms import Term, joint_inputs, product_term

_MOST_JOINT_INPUTS = 12
_BYSTANDER = 0.01  # a parent's share of the evidence for interactions
_LEAST_PRODUCT_GAIN = 20.0  # less could not pay for an edge and a term
_MOST_PRODUCT_WORK = 3e10  # multiplications: about a second


def stands_out(z_scores: np.ndarray, margin: float) -> bool:
    """Whether some leading run of independent z-scores is larger than chance makes them."""
    return bool((z_scores**2 - 2).cumsum().max(initial=0) > margin)


def interacting(sample: Sample, parents: tuple[int, ...], residual: np.ndarray) -> tuple[int, ...]:
    """The parents whose products explain some of the residual."""
    points = joint_inputs(sample, parents)
    if len(points) > _MOST_JOINT_INPUTS:
        return ()
    bounded = np.tanh((points - points.mean(axis=1, keepdims=True)) / 1.5)
    powers = np.concatenate([bounded, bounded**2 - (bounded**2).mean(axis=1, keepdims=True)])
    sizes = np.einsum("fr,fr->f", powers, powers) / sample.rows
    chance = np.outer(sizes[: len(points)], sizes) * (residual @ residual) + 1e-18
    excess = np.maximum(((bounded * residual) @ powers.T) ** 2 / chance - 3, 0)
    if excess.sum() <= 6 + len(points):
        return ()
    owner = np.repeat(range(len(parents)), [len(sample.tame(parent)) for parent in parents])
    share = np.bincount(owner, excess.sum(axis=1) + excess.sum(axis=0).reshape(2, -1).sum(axis=0)) / excess.sum()
    involved = tuple(parent for parent, own in zip(parents, share, strict=True) if own > _BYSTANDER)
    return involved if len(involved) > 1 else parents


def product_gains(
    targets: np.ndarray, features: np.ndarray, is_level: np.ndarray
) -> Iterator[tuple[float, int, int, int]]:
    """(χ², target, level, feature), wherever a level's indicator times a feature explains some of a target.

    Causes that act only together show in no pair of columns. All rows of the arguments are centred.
    """
    targets, features = (np.clip(part, -4, 4).astype(np.float32) for part in (targets, features))
    affordable = int(_MOST_PRODUCT_WORK / (2 * len(targets) * features.size + 1))
    target_squares, feature_squares = targets**2, features**2
    for level in np.flatnonzero(is_level)[:affordable].tolist():
        # Scaled by the products' own squares, so that rare levels and shared outliers keep the test's level.
        gains = ((targets * features[level]) @ features.T) ** 2
        gains /= (target_squares * feature_squares[level]) @ feature_squares.T + 1e-9
        gains[:, level] = 0
        for target, feature in np.argwhere(gains > _LEAST_PRODUCT_GAIN).tolist():
            yield float(gains[target, feature]), target, level, feature


def explains(features: np.ndarray, residual: np.ndarray) -> bool:
    """Whether roughly uncorrelated features explain some of a residual (outputs × rows) of any spread."""
    centred = features - features.mean(axis=1, keepdims=True)
    explained = (centred @ residual.T) ** 2 / (centred**2 @ residual.T**2 + 1e-9)
    return bool(explained.sum() > 10 + 2 * explained.size)


def showing_products(sample: Sample, pairs: Iterable[tuple[int, int]], residual: np.ndarray) -> list[Term]:
    """The interactions, among these pairs of parents, that the residual shows."""
    terms = (product_term(sample, pair) for pair in pairs)
    return [term for term in terms if term and explains(term.features(sample), residual)]
