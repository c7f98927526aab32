"""A block's decoder, and the level and spread of its code in each domain.

The decoder is linear in the code, with a private part of style factors.
"""

from dataclasses import replace

import numpy as np

from causalvae._data.columns.codes import CodeEncoder, Codes, shortened
from causalvae._discovery.codes.features import principal_axes

_MOST_STYLES = 8
_PRIOR_ROWS = 30  # a domain's decoder is drawn towards the pooled one as by this many rows
_OFFSETS = np.append(0, np.geomspace(1e-5, 10, 40))  # the variances that are tried for an instrument's offsets
_CLEAR = 3.5  # standard errors
_SAME_INSTRUMENT = 2.5  # the most by which offsets may raise the standard error of a shift


def with_decoder(
    columns: tuple[int, ...], encoder: CodeEncoder, cells: np.ndarray, codes: np.ndarray, domain: np.ndarray
) -> tuple[Codes, np.ndarray, dict[int, float]]:
    """The codec, `codes` on its scale, and the size of the change in each domain whose instrument differs.

    The encoder standardises each domain, which hides a true shift of the node along with the instrument's. So the
    difference between two domains is split here: what lies along the code's own pattern is given back to the code.
    """
    inputs, present = encoder.inputs, ~np.isnan(codes[:, 0])
    standard, own, at = inputs.standard(cells[present], domain[present]), codes[present], domain[present]
    rows = [at == each for each in range(len(inputs.centres))]
    counts = np.array([each.sum() for each in rows])
    unit = np.sqrt([((own[each] ** 2).sum(axis=0) + _PRIOR_ROWS) / (each.sum() + _PRIOR_ROWS) for each in rows])
    own = own / unit[at]
    prior = _PRIOR_ROWS * np.eye(own.shape[1]), _PRIOR_ROWS * np.linalg.lstsq(own, standard)[0]
    loadings = np.array(
        [np.linalg.solve(own[r].T @ own[r] + prior[0], own[r].T @ standard[r] + prior[1]) for r in rows]
    )
    rest = standard - sum(own[:, [k]] * loadings[at, k] for k in range(own.shape[1]))
    pooled = (rest**2).mean(axis=0) + 1e-12
    private = np.sqrt([((rest[r] ** 2).sum(axis=0) + _PRIOR_ROWS * pooled) / (r.sum() + _PRIOR_ROWS) for r in rows])
    axes, variances = principal_axes(rest / private[at], _MOST_STYLES)

    level, spread, moved = _shifts(encoder, loadings, counts)
    gain = spread / unit
    slopes = loadings * inputs.scales[:, None] / spread[:, :, None]
    codec = Codes(
        columns,
        inputs.centres[0],
        inputs.scales[0],
        loadings[0],
        encoder=replace(
            encoder,
            shortcut=shortened(encoder.shortcut * gain[:, None], 7),
            heads=shortened(encoder.heads * gain[:, None], 7),
            biases=encoder.biases * gain + level,
        ),
        intercepts=inputs.centres - np.einsum("dk,dkc->dc", level, slopes),
        slopes=slopes,
        private=private * inputs.scales,
        style=shortened(axes * np.sqrt(variances[:, None]), 4),
    )
    return codec, codes * gain[domain] + level[domain], moved


def _shifts(
    encoder: CodeEncoder, loadings: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
    """The level and the spread of the code in each domain, against the first that has the block."""
    inputs, (home, *others) = encoder.inputs, np.flatnonzero(counts).tolist()
    level, spread, moved = np.zeros(loadings.shape[:2]), np.ones(loadings.shape[:2]), {}
    pattern, variances = inputs.scores(loadings[home]), (inputs.factors**2).sum(axis=1)
    for other in others:
        chance = variances * (1 / counts[home] + 1 / counts[other])
        offsets = (inputs.centres[other] - inputs.centres[home]) / inputs.scales[home]
        level[other], same = _along(pattern, inputs.scores(offsets), chance)
        theirs = inputs.scores(loadings[other] * inputs.scales[other] / inputs.scales[home])
        for k in range(len(pattern)):
            spread[other, k] = max(1 + _along(pattern[[k]], theirs[k] - pattern[k], chance)[0][0], 0.2)
        if not same:
            moved[other] = float(np.sqrt(np.mean((offsets - level[other] @ loadings[home]) ** 2)))
    return level, spread, moved


def _along(patterns: np.ndarray, difference: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, bool]:
    """How far `difference` goes along each pattern, and whether it has little else in it.

    What else it has is taken for the instrument's offsets, whose variance is found by restricted likelihood. Where
    those could account for the whole difference, the answer is 0.
    """
    weights = 1 / (chance + _OFFSETS[:, None])
    information = np.einsum("kf,of,lf->okl", patterns, weights, patterns) + 1e-9 * np.eye(len(patterns))
    covariance = np.linalg.inv(information)
    sizes = np.einsum("okl,ol->ok", covariance, weights * difference @ patterns.T)
    deviance = (weights * (difference - sizes @ patterns) ** 2 - np.log(weights)).sum(axis=1)
    best = np.argmin(deviance + np.linalg.slogdet(information)[1])
    errors = np.sqrt(covariance.diagonal(0, 1, 2))
    same = bool((errors[best] < _SAME_INSTRUMENT * errors[0]).all())
    return sizes[best] * (same | (np.abs(sizes[best]) > _CLEAR * errors[best])), same
