"""Rows with each subject's own level taken out, and without the bias that this puts into lags."""

import numpy as np

from causalvae._data.time.timeline import History
from causalvae._stats.groups import centred

_MOST_DISTANCE = 40  # steps; responses that last longer than this belong to random walks, which are differenced
_ROUNDS = 30
_RIDGE = 1e-8


def lag_correction(
    present: np.ndarray,
    given: np.ndarray,
    past_of: np.ndarray,
    subjects: np.ndarray,
    steps: np.ndarray,
    detrended: bool,
) -> np.ndarray:
    """What to add to `present` so that least squares within subjects finds the true lags.

    A subject's mean holds each step's noise, and later steps follow from that noise, so centring biases the slopes of
    lags (Nickell 1981). The bias is a known function of the slopes, which are solved for (Bun and Carree 2005).
    Both arrays are centred, and if `detrended` rid of each subject's own line too. `past_of` has a row for each given
    column: the present column whose past it is, and the lag, which is 0 for anything else.
    """
    scale = np.sqrt(np.nanmean(given**2, axis=0))
    scale = np.where(scale > 0, scale, 1)
    y, x = np.nan_to_num(present), np.nan_to_num(given) / scale
    sizes, history, (source, lag) = np.bincount(subjects), History(subjects, steps), past_of.T
    reach = min(int(np.ptp(steps)), _MOST_DISTANCE)
    along = centred(steps, subjects) * detrended
    along /= np.sqrt(np.bincount(subjects, along**2))[subjects] + 1e-300
    # For each distance, what the subjects' fits carry from a row to the one so many steps on.
    carried = (1 / sizes[subjects] + along * history.earlier(along, d) for d in range(reach + 1))
    pairs = np.array([*map(np.nansum, carried)] + [0] * lag.max())
    gram, cross, square = x.T @ x, x.T @ y, y.T @ y
    inverse = np.linalg.inv(gram + _RIDGE * len(x) * np.eye(len(gram)))
    slopes = plain = inverse @ cross
    freedom, past = max(len(x) - (1 + detrended) * int(np.count_nonzero(sizes)), 1), np.flatnonzero(lag)
    if len(past) > freedom / 4:  # the slopes of all lags on all columns would be mostly noise
        return np.zeros_like(y)
    for _ in range(_ROUNDS):
        noise = (square - slopes.T @ cross - cross.T @ slopes + slopes.T @ gram @ slopes) / freedom
        # responses[k]: the covariance of each column with each noise of k steps before.
        responses = np.zeros((reach + lag.max() + 1, *noise.shape))
        responses[0] = noise
        for k in range(1, reach):
            responses[k] = (slopes[past] / scale[past, None]).T @ responses[k - lag[past], source[past]]
        overlap = np.zeros_like(cross)
        for at in past:
            overlap[at] = pairs[lag[at] : lag[at] + reach] @ responses[:reach, source[at]] / scale[at]
        step = plain + inverse @ overlap - slopes
        if _explodes(slopes + step, scale, source, lag):  # near a random walk there may be no solution
            break
        slopes = slopes + step
    return x @ (slopes - plain)


def _explodes(slopes: np.ndarray, scale: np.ndarray, source: np.ndarray, lag: np.ndarray) -> bool:
    total = np.zeros((slopes.shape[1],) * 2)
    np.add.at(total, source[lag > 0], (slopes / scale[:, None])[lag > 0])
    return bool(not np.isfinite(total).all() or np.linalg.eigvals(total).real.max() > 1)
