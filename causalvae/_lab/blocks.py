"""Nodes that are seen only as wide blocks, in which stronger styles hide them; and two classic ways to find them."""

import numpy as np

from causalvae._stats.bases import orthonormal

_STYLES = 4
_STYLE_SIZE = 1.5  # against a node of variance 1
_UNITS = 24
_CELL_NOISE = 0.08
_OTHER_WIRING = 0.5  # how far a later domain's instrument is from the first, against the size of its weights


def as_block(
    values: np.ndarray, width: int, domain_of_row: np.ndarray, instruments_differ: bool, rng: np.random.Generator
) -> np.ndarray:
    """Rows × `width`: a random network of the node and of independent styles."""
    model_rng, noise_rng = rng.spawn(2)
    reference = values[domain_of_row == 0]
    styles = _STYLE_SIZE * noise_rng.standard_normal((len(values), _STYLES))
    latent = np.column_stack([(values - reference.mean()) / reference.std(), styles]) / np.sqrt(_STYLES + 1)
    inner, bias = model_rng.standard_normal((_STYLES + 1, _UNITS)), 0.5 * model_rng.standard_normal(_UNITS)
    outer = model_rng.standard_normal((_UNITS, width)) / np.sqrt(_UNITS / 2)
    block = np.tanh(latent @ inner + bias) @ outer
    for domain in range(1, domain_of_row.max() + 1 if instruments_differ else 0):
        rows, wiring = domain_of_row == domain, inner + _OTHER_WIRING * model_rng.standard_normal(inner.shape)
        gain, offset = np.exp(0.2 * model_rng.standard_normal(width)), 0.7 * model_rng.standard_normal(width)
        block[rows] = offset + gain * (np.tanh(latent[rows] @ wiring + bias) @ outer)
    return block + _CELL_NOISE * noise_rng.standard_normal(block.shape)


def first_components(blocks: list[np.ndarray]) -> list[np.ndarray]:
    """Of standardised blocks, with NaN where one is absent."""
    return [_where_present(block, _leading(np.nan_to_num(block))) for block in blocks]


def canonical_variates(blocks: list[np.ndarray]) -> list[np.ndarray]:
    """The direction in each block that has the greatest sum of squared correlations with the other blocks."""
    whitened, variates = [orthonormal(np.nan_to_num(block)) for block in blocks], []
    for at, own in enumerate(whitened):
        across = own.T @ np.hstack([np.zeros((len(own), 1)), *whitened[:at], *whitened[at + 1 :]])
        variates.append(_where_present(blocks[at], own @ _leading(across)))
    return variates


def _leading(matrix: np.ndarray) -> np.ndarray:
    """The first left singular vector."""
    return np.linalg.svd(matrix, full_matrices=False)[0][:, 0]


def _where_present(block: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """From a length of 1 to a variance of 1."""
    return np.where(np.isnan(block).all(axis=1), np.nan, direction * np.sqrt(len(block)))
