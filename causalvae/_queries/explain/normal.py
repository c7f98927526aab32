"""Each mechanism in normal running: what it predicts, how it goes on beyond the data, and how far it can be trusted."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from causalvae._data.columns.coding import Levels, Numbers
from causalvae._scm.checks.baseline import PowerLaw, Usual, design_effect, predicted, usual_residuals
from causalvae._scm.mechanisms.mechanism import Mechanism, NumberMechanism, apply_readings
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._scm.model import SCM
from causalvae._scm.record import Record
from causalvae._stats.gram import inverse_root
from causalvae._stats.multiple import critical_z

_FALSE_ALARMS = 0.05  # the chance of naming any column when none changed
_DRAWS = 4000
_DRAWS_PER_ROW, _MOST_DRAWS = 10, 20_000  # to fit a mechanism to, with an error well under the table's own
_BACKGROUND = 32  # rows over which a slope is averaged
_LINE_DOUBT = 0.1  # of a slope far outside the data, where they show nothing but a line with normal noise
_MOST_DOUBT = 2.0  # deviations of the effect for each of the cause; on PetShop, faults are passed on at up to 5
_UNKNOWN = 100.0  # deviations: what a level that was never seen may do
_MISFIT = 0.03  # of a predicted movement, which no number of rows is taken to show wrong
_MOST_PRODUCTS = 5  # parents whose products may have gone unnoticed


def threshold(columns: int) -> float:
    """The least normal score that counts as a change among so many columns."""
    return critical_z(_FALSE_ALARMS, columns)


class Normal:
    """A result's model, with rows drawn from it in place of those that it was fitted to."""

    def __init__(self, record: Record, model: SCM, domains: np.ndarray) -> None:
        self.record, self.model, self._domains = record, model, domains
        self.baseline = record.summaries.baseline if record.summaries else None
        laws = self.baseline.power_laws if self.baseline else [()] * len(model.variables)
        self._mechanisms = [
            PowerLaw.mechanism(m, model, laws[m.child]) if laws[m.child] else m for m in model.mechanisms
        ]
        self.is_series = bool(self.baseline and any(self.baseline.persistence))  # rows follow from their neighbours
        self.drawn = self._draw(_DRAWS)
        self.laws = {mechanism.child: Law(self, mechanism) for mechanism in self._mechanisms}  # causes first

    def _draw(self, rows: int) -> np.ndarray:
        rng, values = np.random.default_rng(0), np.zeros((len(self.model.variables), rows))
        values[DOMAIN] = self._domains[np.arange(rows) * len(self._domains) // rows]
        for mechanism in self._mechanisms:
            values[mechanism.child] = mechanism.decode(Sample(self.model.variables, values), rng.standard_normal(rows))
        return values

    @cached_property
    def many(self) -> Sample:
        return Sample(
            self.model.variables, self._draw(int(np.clip(_DRAWS_PER_ROW * self.record.rows, _DRAWS, _MOST_DRAWS)))
        )

    def as_read(self, drawn: np.ndarray) -> Sample:
        """With the noise of each noisy reading."""
        true, rng = Sample(self.model.variables, drawn), np.random.default_rng(1)
        values = drawn.copy() if self.model.reading_noise else drawn
        for noise in self.model.reading_noise:
            read = true.line(noise.variable, noise.warped)[0] + noise.size * rng.standard_normal(true.rows)
            warp = self.model.variables[noise.variable].warp
            values[noise.variable] = warp.inverse(read) if warp and noise.warped else read
        return Sample(self.model.variables, values)

    @cached_property
    def ranges(self) -> np.ndarray:
        """Variables × 2."""
        drawn = np.column_stack([self.drawn.min(axis=1), self.drawn.max(axis=1)])
        seen = self.baseline.ranges if self.baseline else [()] * len(drawn)
        return np.array([own or other for own, other in zip(seen, drawn, strict=True)])

    @cached_property
    def node_of(self) -> dict[int, int]:
        """Each variable's position in the record's graph."""
        coding = self.model.coding
        return {v: int(node) for node, members in zip(coding.positions, coding.members, strict=True) for v in members}

    def variable_of(self, column: int) -> int:
        return self.model.coding.members[self.model.coding.node_of_column[column]][0]

    def codec_of(self, variable: int) -> Numbers | Levels:
        return self.model.coding.nodes[self.model.coding.positions.tolist().index(self.node_of[variable])]

    def column_of(self, variable: int) -> int:
        """Of a block, the first."""
        return int(self.codec_of(variable).columns[0])

    def unit_of(self, column: int) -> float:
        """The change in a number column for one standard unit of its variable; 1 for a category."""
        codec = self.codec_of(self.variable_of(column))
        return float(codec.loadings[0, 0] * codec.scale[0]) if isinstance(codec, Numbers) else 1.0

    def decoded(self, node: int, values: np.ndarray) -> np.ndarray:
        """Rows × the columns of one of the coding's nodes, in the user's units. A new level is NaN."""
        codec, members = self.model.coding.nodes[node], self.model.coding.members[node]
        readings = tuple(
            replace(r, variable=members.index(r.variable)) for r in self.model.readings if r.variable in members
        )
        own = apply_readings(readings, values[[*members, DOMAIN]], undo=True)[:-1]
        if codec.levels:
            return np.where(codec.levels > own.T, codec.decode(own % codec.levels), np.nan)
        return codec.decode(own)

    def independent_rows(self, one: int, other: int) -> float:
        """What the normal rows are worth for the covariance of two variables (Bartlett 1935).

        It is less than their number only in a series whose time was not given, and so is not in the model.
        """
        if self.record.timeline or not self.baseline:
            return self.record.rows
        persistence = self.baseline.persistence[one] * self.baseline.persistence[other]
        return self.record.rows / design_effect(persistence, self.record.rows)


@dataclass(frozen=True, eq=False)
class Law:
    """One mechanism. Values are variables × rows in standard units, and a level never seen has the next free code.

    Curves and warps say nothing outside the data, so there a number goes on along the slope that it had at the edge.
    """

    normal: Normal
    mechanism: Mechanism
    refitted: bool = False  # to drawn rows, for another graph
    link: tuple[int, float] | None = None  # one more parent, which acts only from outside its range, and its slope

    @cached_property
    def levels(self) -> int:
        return self.normal.model.variables[self.mechanism.child].levels

    @cached_property
    def parents(self) -> list[int]:
        return [*self.mechanism.parents, self.link[0]] if self.link else list(self.mechanism.parents)

    @cached_property
    def parent_levels(self) -> np.ndarray:
        return np.array([self.normal.model.variables[parent].levels for parent in self.parents], int)

    @cached_property
    def usual(self) -> tuple[Usual, ...]:
        saved = self.normal.baseline.usual[self.mechanism.child] if self.normal.baseline else ()
        if saved and not self.refitted:
            return saved
        drawn = self.normal.as_read(self.normal.many.values if self.refitted else self.normal.drawn)
        persistence = saved[-1].persistence if saved else 0.0  # drawn rows have no history
        return tuple(replace(each, persistence=persistence) for each in usual_residuals(self.mechanism, drawn))

    @cached_property
    def rows(self) -> int:
        """How many rows of normal running showed it."""
        record, column = self.normal.record, self.normal.column_of(self.mechanism.child)
        return max(record.rows - (record.gaps[column] if column < len(record.gaps) else 0), 5)

    @cached_property
    def is_power_law(self) -> bool:
        return isinstance(self.mechanism, NumberMechanism) and isinstance(self.mechanism.mean, PowerLaw)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """2 × parents × 1: where the mechanism holds as it stands."""
        return self.normal.ranges[self.parents].T[..., None] + self.is_power_law * np.array([[[-1e30]], [[1e30]]])

    @cached_property
    def is_straight(self) -> bool:
        mechanism, variables = self.mechanism, self.normal.model.variables
        if not isinstance(mechanism, NumberMechanism) or mechanism.warp or self.is_power_law:
            return False
        bent = any(variables[parent].warp for parent in self.parents)
        return all(term.kind in ("line", "by-domain") and not (term.warped and bent) for term in mechanism.mean.terms)

    @cached_property
    def is_linear_gaussian(self) -> bool:
        return self.is_straight and self.mechanism.is_gaussian

    def inside(self, values: np.ndarray) -> Sample:
        """The parents, brought within the data. Logits are lines, which need no such care."""
        own, (low, high) = values[self.parents], self._bounds
        levels, taken = self.parent_levels[:, None], np.empty(values.shape)
        taken[self.parents] = np.where(levels, own * (own < levels), own if self.levels else np.clip(own, low, high))
        taken[DOMAIN] = values[DOMAIN]
        return Sample(self.normal.model.variables, taken)

    def line(self, values: np.ndarray, parent: int) -> np.ndarray:
        """Terms × rows: a number as it is, or the indicators of a category."""
        is_category = self.normal.model.variables[parent].levels
        return self.inside(values).line(parent, False) if is_category else values[parent][None]

    def beyond(self, values: np.ndarray) -> np.ndarray:
        """What parents outside the data add."""
        excess = self._excess(values, 0)
        return self._edge_slopes[0] @ np.minimum(excess, 0) + self._edge_slopes[1] @ np.maximum(excess, 0)

    def predict(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Outputs × rows of the mean, and of the unit in which `standard` measures a residual."""
        mean, scale = predicted(self.mechanism, self.inside(values))
        unit = np.array([np.maximum(own, u.least_scale) * u.unit for own, u in zip(scale, self.usual, strict=True)])
        centre = np.array([usual.median / usual.unit + usual.mean for usual in self.usual])
        return mean + self.beyond(values) + centre[:, None] * unit, unit

    def doubt(self, values: np.ndarray) -> np.ndarray:
        """Parents × rows: the standard error, with a sign, of what each parent passes on from outside the data."""
        low, high = self._bounds
        far = self._excess(values, self.is_straight * (high - low) / 2)  # a line is trusted as far out again
        steepening = np.abs(self._edge_slopes).max(axis=0) > 1.5 * np.abs(self.slopes) + 0.1
        far = far * (1 + steepening[:, None] * np.abs(far) / np.maximum(high - low, 1e-9))
        unseen = values[self.parents] >= self.parent_levels[:, None]
        return np.where(self.parent_levels[:, None], _UNKNOWN * unseen, self._slope_doubt[:, None] * far)

    def _excess(self, values: np.ndarray, margin: float | np.ndarray) -> np.ndarray:
        own, (low, high) = values[self.parents], self._bounds
        return (own - np.clip(own, low - margin, high + margin)) * (self.parent_levels == 0)[:, None]

    @cached_property
    def _at_rest(self) -> tuple[np.ndarray, np.ndarray]:
        """The last output's mean and scale in the drawn rows."""
        mean, scale = predicted(self.mechanism, Sample(self.normal.model.variables, self.normal.drawn))
        return mean[-1], np.maximum(scale[-1], self.usual[-1].least_scale) * self.usual[-1].unit

    @cached_property
    def noise(self) -> float:
        """The residual's deviation, over all rows."""
        return float(np.sqrt(np.mean(self._at_rest[1] ** 2)) * self.usual[-1].deviation)

    @cached_property
    def parent_precision(self) -> np.ndarray:
        covariance = np.atleast_2d(np.cov(self.normal.drawn[self.parents])) if self.parents else np.empty((0, 0))
        return np.linalg.inv(covariance + 1e-9 * np.eye(len(self.parents)))

    @cached_property
    def slopes(self) -> np.ndarray:
        """Of the nearest line."""
        mean = self._at_rest[0]
        return self.parent_precision @ (self.normal.drawn[self.parents] @ (mean - mean.mean())) / (len(mean) - 1)

    @cached_property
    def _edge_slopes(self) -> np.ndarray:
        """2 × parents: from halfway out to each end of a parent's range."""
        slopes = np.zeros((2, len(self.parents)))
        for place in () if self.levels else np.flatnonzero(self.parent_levels == 0):
            parent = self.parents[place]
            ends, centre = self.normal.ranges[parent], np.median(self.normal.drawn[parent])
            values = np.tile(self.normal.drawn[:, :: _DRAWS // _BACKGROUND], 4)
            values[parent] = np.repeat([*ends, *(ends + centre) / 2], _BACKGROUND)
            outer, inner = predicted(self.mechanism, self.inside(values))[0].reshape(2, 2, -1).mean(axis=2)
            step = (ends - centre) / 2
            slopes[:, place] = np.where(np.abs(step) > 1e-6, (outer - inner) / (step + 1e-12), self.slopes[place])
        if self.link:
            slopes[:, -1] = self.link[1]
        return slopes

    @cached_property
    def _slope_doubt(self) -> np.ndarray:
        """Noise in a cause flattens its slope, at most by the gap to the reverse regression's (Frisch's bounds)."""
        size = np.abs(self.slopes)
        doubt = _LINE_DOUBT * size if self.is_straight else np.maximum(size, 1 / _MOST_DOUBT)
        if not self.is_linear_gaussian:
            gap = self.noise**2 * self.parent_precision.diagonal() / np.maximum(size, 1e-9)
            doubt = np.maximum(doubt, np.minimum(gap, _MOST_DOUBT))
        if self.link:  # it was measured out there
            doubt[-1] = _LINE_DOUBT * abs(self.link[1])
        return doubt

    def errors(self, values: np.ndarray, mean: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """Directions × rows: ways in which the fitted mean may be wrong, each one standard error long, in `unit`s.

        They are those of a regression on more terms than were kept, so rows unlike the normal ones are judged gently.
        """
        moved = (mean - self._at_rest[0].mean()) / unit
        if self.is_power_law:  # its rounding and its noise grow with it
            return np.vstack([np.full(len(mean), self.rows**-0.5), moved * self.noise])
        return np.vstack([self._error_root @ self._terms(values) / unit, _MISFIT * moved * (not self.levels)])

    def _terms(self, values: np.ndarray) -> np.ndarray:
        sample = self.inside(values)
        numbers = [parent for parent in self.parents if not sample.variables[parent].levels]
        parts = [np.ones((1, sample.rows)), values[numbers], sample.line(DOMAIN, False)]
        parts += [sample.line(parent, False) for parent in self.parents if parent not in numbers]
        parts += [sample.cosines(parent)[1 : 2 if self.is_straight else 6] for parent in numbers]
        if len(numbers) <= _MOST_PRODUCTS:
            parts += [sample.tame(one) * sample.tame(other) for one, other in combinations(numbers, 2)]
        if isinstance(self.mechanism, NumberMechanism):
            parts += [term.features(sample) for term in self.mechanism.mean.terms if term.kind in ("joint", "product")]
        return np.vstack(parts)

    @cached_property
    def _error_root(self) -> np.ndarray:
        """Before any rows, a term's weight is about one standard unit."""
        terms = self._terms(self.normal.drawn) / (self._at_rest[1] * min(self.usual[-1].deviation, 1.5))
        return inverse_root(terms @ terms.T * (self.rows / _DRAWS) + np.eye(len(terms)))
