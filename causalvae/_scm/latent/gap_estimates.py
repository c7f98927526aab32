"""The best guess for each gap and its doubt: by a masked encoder that earned it, in closed form, or by draws."""

from typing import TYPE_CHECKING

import numpy as np

from causalvae._data.columns.codes import Codes
from causalvae._data.columns.coding import Levels, Numbers
from causalvae._scm.latent.gap_encoder import GapEncoder
from causalvae._scm.mechanisms.mechanism import QUADRATURE, Reading, apply_readings

if TYPE_CHECKING:
    from causalvae._scm.model import SCM

_DRAWS = 32
_SCORES = (QUADRATURE / QUADRATURE.std())[:, None]  # equally likely, with the normal's variance


class Estimates:
    """`values` is rows × the model's columns, and `gaps` marks the cells that are wanted."""

    def __init__(self, model: "SCM", values: np.ndarray, domain_of_row: np.ndarray | None, gaps: np.ndarray) -> None:
        self._model, self._values, self._wanted = model, values, gaps.copy()
        self._domain = np.zeros(len(values), np.intp) if domain_of_row is None else domain_of_row
        self._nodes = list(zip(model.coding.nodes, model.coding.members, strict=True))
        self._best, self._doubt = np.zeros((2, *gaps.shape))
        for codec, _ in self._nodes:
            if isinstance(codec, Numbers) and len(codec.columns) > 1:
                self._within_block(codec)
        self._as_read = model.coding.encode(np.where(gaps & ~self._wanted, self._best, values), domain_of_row)

    def all(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each rows × columns. A cell is served by the first way that can."""
        for encoder in self._model.gap_encoders:
            self._by_encoder(encoder)
        encoded = apply_readings(self._model.readings, self._as_read)
        self._by_draws(self._in_closed_form(encoded), rng)
        for codec, members in self._nodes:
            if isinstance(codec, Codes) and len(rows := np.flatnonzero(np.isnan(encoded[members[0]]))):
                self._doubt[rows[:, None], codec.columns] = self._doubt_of_block(codec, members, encoded[:, rows])
        return self._best, self._doubt

    def _doubt_of_block(self, codec: Codes, members: tuple[int, ...], encoded: np.ndarray) -> np.ndarray:
        """From a normal posterior, which keeps CML's ranking exactly: it can only widen as evidence is taken away."""
        domain, covariances = encoded[-1].astype(np.intp), self._model.normal_covariances(members, encoded)
        variances = codec.private[domain] ** 2
        for at in np.unique(domain):
            variances[domain == at] += (covariances[domain == at] @ codec.slopes[at] * codec.slopes[at]).sum(axis=1)
        return np.sqrt(variances)

    def _within_block(self, codec: Numbers) -> None:
        """A partly seen block's gaps follow from its other columns."""
        cells = self._values[:, codec.columns]
        if len(rows := np.flatnonzero(np.isnan(cells).any(axis=1) & ~np.isnan(cells).all(axis=1))):
            self._give(codec, rows, *codec.from_other_columns(cells[rows], self._domain[rows]))

    def _by_encoder(self, encoder: GapEncoder) -> None:
        if not len(rows := np.flatnonzero(encoder.serves(self._as_read))):
            return
        predicted = encoder.predict(self._as_read[:, rows], _SCORES)
        for codec, members in self._nodes:
            if members[0] not in predicted:
                continue
            own = np.array([predicted[member] for member in members])
            if isinstance(codec, Levels):
                self._give(codec, rows, codec.decode(own.argmax(axis=1)), 1 - own.max(axis=1).T)
            else:  # a block's components are predicted independently, so their variances add
                variance = own.var(axis=1).T @ (codec.loadings * codec.scale) ** 2
                mean, leftover = codec.decode(own.mean(axis=1), self._domain[rows]), codec.leftover(self._domain[rows])
                self._give(codec, rows, mean, np.sqrt(variance + leftover**2))

    def _in_closed_form(self, encoded: np.ndarray) -> np.ndarray:
        """Returns the rows with these gaps filled, since the others do not depend on them."""
        linear, rest, readings = self._model.linear_part, encoded.copy(), dict[int, list[Reading]]()
        mean, deviation = linear.posterior(encoded)
        for reading in self._model.readings:
            readings.setdefault(reading.variable, []).append(reading)
        for codec, (variable, *_) in self._nodes:
            if len(rows := np.flatnonzero(~np.isnan(mean[variable]))):
                points = linear.values(variable, mean[variable, rows] + deviation[variable, rows] * _SCORES)
                rest[variable, rows] = points.mean(axis=0)
                for reading in readings.get(variable, ()):
                    there = encoded[-1, rows] == reading.domain
                    points[:, there] = reading.distort(points[:, there])
                self._give(codec, rows, *_summary(codec, points[None], self._domain[rows], 1.0))
        return rest

    def _by_draws(self, encoded: np.ndarray, rng: np.random.Generator) -> None:
        if not len(rows := np.flatnonzero(self._wanted.any(axis=1))):
            return
        drawn = self._model.draw_as_read(np.tile(encoded[:, rows], _DRAWS), rng).reshape(-1, _DRAWS, len(rows))
        widening = (_DRAWS + 1) / (_DRAWS - 1)  # the mean of the draws has an error of its own
        for codec, members in self._nodes:
            if len(at := np.flatnonzero(self._wanted[:, codec.columns][rows].any(axis=1))):
                points = drawn[members[0] : members[-1] + 1, :, at]
                self._give(codec, rows[at], *_summary(codec, points, self._domain[rows[at]], widening))

    def _give(self, codec: Numbers | Levels, rows: np.ndarray, best: np.ndarray, doubt: np.ndarray) -> None:
        cells = np.ix_(rows, np.array(codec.columns))
        for known, new in ((self._best, best), (self._doubt, doubt)):
            known[cells] = np.where(self._wanted[cells], new, known[cells])
        self._wanted[cells] = False


def _summary(
    codec: Numbers | Levels, points: np.ndarray, domain: np.ndarray, widening: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of a node's variables × equally likely points × rows."""
    values = codec.decode(points.reshape(len(points), -1), np.tile(domain, points.shape[1])).reshape(
        *points.shape[1:], -1
    )
    if isinstance(codec, Numbers):
        return values.mean(axis=0), np.sqrt(widening * values.var(axis=0) + codec.leftover(domain) ** 2)
    shares = np.array([(values == level).mean(axis=0) for level in range(codec.levels)])
    return shares.argmax(axis=0), 1 - shares.max(axis=0)
