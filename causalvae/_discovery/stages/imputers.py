"""Which of the masked encoder and the mechanisms fills gaps better, and the VRR of whichever does."""

from dataclasses import replace

import numpy as np

from causalvae._data.columns.coding import Levels
from causalvae._data.rows import Rows
from causalvae._data.table import Table
from causalvae._scm.data import Data
from causalvae._scm.latent.gap_encoder import GapEncoder
from causalvae._scm.model import SCM
from causalvae._scm.record import Fit

HELD_OUT = 10  # with modalities, training leaves out the first of this many parts of the rows
_JUDGED_ROWS = 300
_RANKED_ROWS = 100
_CELLS = 10_000  # fewer rows of a wide table, for time's sake
_FEWEST_ROWS = 30  # for a normal test; and the fewest gaps from which a network can have learned a column
_FEWEST_ALIKE = 10  # judged rows that lack the same number of groups
_MARGIN = 2.0  # standard errors: the mechanisms serve any row and need no weights saved, so they keep a tie
_TIE = 1e-4  # a relative change in doubt that rounding can make


def absent_groups(data: Data) -> np.ndarray:
    """Groups × variables: the modalities, or else each node that often has gaps."""
    if len(data.modalities) > 1:
        return data.modalities[:, data.node_of_variable]
    often = data.missing[[members[0] for members in data.coding.members]].sum(axis=1) >= _FEWEST_ROWS
    return np.flatnonzero(often)[:, None] == data.node_of_variable


def with_better_imputer(fit: Fit, encoder: GapEncoder, data: Data) -> Fit:
    """Keep the encoder if its log score on hidden cells is clearly better, and its error is smaller too.

    `data` is what it was trained on. With modalities it never saw these rows. Without, it was trained only to fill
    true gaps, so it never had to predict these cells.
    """
    if fit.model is None or not len(encoder.groups):
        return fit
    by_modality, codecs = len(data.modalities) > 1, data.coding.nodes
    data = data.take(slice(min(data.rows // HELD_OUT if by_modality else data.rows, _JUDGED_ROWS)))
    truth = np.empty((data.rows, len(data.coding.node_of_column)))
    groups, scale = np.zeros((len(encoder.groups), truth.shape[1]), bool), np.full(truth.shape[1], np.nan)
    for codec, members in zip(codecs, data.coding.members, strict=True):
        own = data.as_read[list(members)]
        truth[:, codec.columns] = np.where(np.isnan(own[:1].T), np.nan, codec.decode(np.nan_to_num(own)))
        groups[:, codec.columns] = encoder.groups[:, members[:1]]
        scale[list(codec.columns)] = np.nan if isinstance(codec, Levels) else codec.scale
    chain = _chain(truth, groups, len(groups) - 1, kept=1) if by_modality else _chain(truth, groups, 1, kept=0)
    shown, domain = np.concatenate(chain[1:]), np.tile(data.domain_of_row, len(chain) - 1)
    row = np.tile(np.arange(data.rows), len(chain) - 1)
    anywhere = replace(encoder, absent=tuple(range(1, len(groups) + 1)))
    tested = anywhere.serves(data.coding.encode(shown, domain))
    tested &= (np.isnan(chain[1:]) != np.isnan(chain[:-1])).any(axis=2).ravel()
    shown, domain, row = shown[tested], domain[tested], row[tested]
    if len(rows := np.unique(row)) < _FEWEST_ROWS:
        return fit
    judged = np.isnan(shown) & ~np.isnan(truth[row])
    theirs, ours = (
        np.array([np.bincount(row, np.where(judged, loss, 0).sum(axis=1))[rows] for loss in losses])
        for model in (fit.model, replace(fit.model, gap_encoders=(anywhere,)))
        for losses in [_losses(truth[row], *model.impute(shown, domain), scale)]
    )
    error_saved, surprise_saved = theirs - ours
    wins = surprise_saved.mean() > _MARGIN * surprise_saved.std(ddof=1) / len(rows) ** 0.5 and error_saved.mean() > 0
    figures = fit.figures | {"encoder_error": float(np.sqrt(ours[0].sum() / max(theirs[0].sum(), 1e-12)))}
    if not wins:
        return replace(fit, figures=figures)
    # Fewer gaps than those tested cannot be tested without fuller rows, but they are what it was trained on.
    counts = np.bincount(((1.0 * ~np.isnan(np.vstack([truth, shown]))) @ groups.T == 0).sum(axis=1))
    kept = replace(encoder, absent=tuple((1 + np.flatnonzero(counts[1:] >= _FEWEST_ALIKE)).tolist()))
    return replace(fit, model=replace(fit.model, gap_encoders=(kept,)), figures=figures)


def ranking_violations(table: Table, model: SCM) -> dict[str, float]:
    """The VRR of `impute` itself: how often a gap's doubt falls when one more modality is hidden."""
    of_column = np.array([column.modality for column in table.columns])
    groups = np.array([of_column == name for name in sorted(set(filter(None, of_column)))])
    if len(groups) < 2 or not np.isnan(table.values).any():
        return {}
    table = Rows(table).sample(min(_RANKED_ROWS, 1 + _CELLS // (len(groups) * len(of_column))))
    chain = _chain(table.values, groups, len(groups) - 1, kept=1)
    gaps, doubt = np.isnan(chain), np.zeros(chain.shape)
    shrank = np.pad((gaps[1:] != gaps[:-1]).any(axis=2), ((1, 0), (0, 0)))
    needed = shrank | np.roll(shrank, -1, axis=0)
    domain = None if table.domain_of_row is None else table.domain_of_row[np.nonzero(needed)[1]]
    doubt[needed] = model.impute(chain[needed], domain)[1]
    pairs = gaps[:-1] & shrank[1:, :, None]
    return {"vrr": float((doubt[1:] < doubt[:-1] * (1 - _TIE))[pairs].mean())} if pairs.any() else {}


def _chain(values: np.ndarray, groups: np.ndarray, steps: int, kept: int) -> np.ndarray:
    """The rows, and then the same with one group after another hidden, in a random order, until `kept` are left."""
    present = (1.0 * ~np.isnan(values)) @ groups.T > 0
    turn = np.where(present, np.random.default_rng(0).random(present.shape), 2).argsort(axis=1).argsort(axis=1)
    most = np.maximum(present.sum(axis=1, keepdims=True) - kept, 0)
    return np.array([np.where((turn < np.minimum(step, most)) @ groups, np.nan, values) for step in range(steps + 1)])


def _losses(truth: np.ndarray, best: np.ndarray, doubt: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's squared error and its log score, in standard units. `scale` is NaN for a category."""
    error, spread = ((best - truth) / scale) ** 2, np.maximum(doubt / scale, 1e-3)
    wrong, risk = best != truth, np.clip(doubt, 0.01, 0.99)  # 32 draws cannot show a smaller risk
    return (
        np.where(np.isnan(scale), wrong, error),
        np.where(np.isnan(scale), -np.log(np.where(wrong, risk, 1 - risk)), np.log(spread) + error / spread**2 / 2),
    )
