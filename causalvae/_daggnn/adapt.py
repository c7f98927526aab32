"""The domains' adaptors in closed form: their first values, the shifts they show, and the edges they orient."""

import numpy as np

from causalvae._daggnn.data import Data
from causalvae._daggnn.scorer import Graph
from causalvae._domains.bends import straighten
from causalvae._domains.differences import Differences, Local, Pair, explain
from causalvae._learners.fit import Shift
from causalvae._mechanisms.mechanism import CategoryMechanism, Mechanism
from causalvae._mechanisms.model import Model
from causalvae._mechanisms.readings import Reading, apply_readings
from causalvae._mechanisms.sample import Sample
from causalvae._mechanisms.warp import Warp

SHIFT_PRICE = 13.0  # chance pays it for about one adaptor in 3000
_ALIGNING_PRICE = 4.0  # a needless small gain does less harm than a missed one
_SHAPE_DIFFERENCE = 25.0


class Adaptors:
    def __init__(self, data: Data) -> None:
        self._data = data
        self._rows = [np.flatnonzero(data.domain_of_row == domain) for domain in range(data.domains)]
        self._numbers = [v for v, node in enumerate(data.node_of_variable) if not data.coding.nodes[node].levels]
        parts = [data.as_read[:, rows] for rows in self._rows]
        found = [r for domain, part in enumerate(parts) for r in straighten(part, self._numbers, domain)]
        self._bends = {(reading.domain, reading.variable): reading for reading in found}
        self._straight = apply_readings(tuple(found), data.as_read)
        self._bent = np.zeros((data.domains, len(data.node_of_variable)))  # how far from the reference's shape
        for domain in range(1, data.domains):
            for v in self._numbers:
                if ((domain, v) in self._bends) or ((0, v) in self._bends):
                    self._bent[domain, v] = _shape_difference(parts[0][v], parts[domain][v])
        self._centre = np.array([self._moments(0, v)[0] for v in range(len(data.as_read))])
        self._locals: dict[tuple[int, tuple[int, ...]], list[Local | None]] = {}
        self._log_gain = np.zeros(self._bent.shape)

    def standardising(self) -> tuple[Reading, ...]:
        """A start that needs no graph: every domain gets the reference's spread."""
        spreads = np.array(
            [[self._moments(d, v)[1] for v in range(self._bent.shape[1])] for d in range(len(self._rows))]
        )
        log_gain = np.log(spreads / spreads[0])
        return self._readings(log_gain, np.zeros_like(log_gain))

    def aligning(self, graph: Graph) -> tuple[Reading, ...]:
        """The readings under which the domains share the graph's slopes."""
        found = self._explain(self._linear_locals(graph), _ALIGNING_PRICE)
        self._log_gain[1:] = [differences.log_gain for differences in found]
        return self._readings(self._log_gain, np.array([0 * found[0].offset, *(d.offset for d in found)]))

    def cost(self, graph: Graph) -> float:
        """How much must shift if this is the graph. Of two equivalent graphs, the true one needs less."""
        return sum(differences.cost for differences in self._explain(self._linear_locals(graph), SHIFT_PRICE))

    def shifts(self, model: Model, domains: tuple[str, ...], nodes: tuple[str, ...]) -> tuple[Shift, ...]:
        """For each domain and node that moved, its largest shift. `nodes` are the names in the coding's order."""
        mechanisms = model.mechanisms
        # Rows with a gap in a family are left out of its regressions, so what stands in the gap does not matter.
        sample = Sample(model.variables, np.nan_to_num(apply_readings(model.readings, self._data.as_read)))
        fitted = {m.child: self._mechanism_locals(m, sample) for m in mechanisms if m.child in self._numbers}
        with_children = {parent for mechanism in mechanisms for parent in mechanism.parents}
        largest: dict[tuple[int, int], Shift] = {}
        for domain, found in enumerate(self._explain(fitted, SHIFT_PRICE), start=1):
            for mechanism in mechanisms:
                v, node = mechanism.child, int(self._data.node_of_variable[mechanism.child])
                if isinstance(mechanism, CategoryMechanism):
                    sizes = {"noise": self._level_shift(mechanism, sample, domain)}
                else:
                    sizes = self._sizes(found, fitted[v][0], fitted[v][domain], domain, v)
                kind = max(sizes, key=lambda name: sizes[name])
                known = largest.get((domain, node))
                if sizes[kind] > (known.size if known else 0):
                    ambiguous = kind != "slope" and v not in with_children and v in self._numbers
                    largest[domain, node] = Shift(domains[domain], nodes[node], kind, sizes[kind], ambiguous)  # type: ignore[arg-type]
        return tuple(largest[key] for key in sorted(largest))

    def _sizes(
        self, found: Differences, reference: Local | None, other: Local | None, domain: int, v: int
    ) -> dict[str, float]:
        """The root mean square change that each kind of shift makes, in the reference's standard deviations."""
        if reference is None or other is None:
            return {"noise": 0.0}
        spread = self._moments(0, v)[1]
        leaning = abs(other.lean - reference.lean) > np.sqrt((SHIFT_PRICE + 3) * (1 / other.rows + 1 / reference.rows))
        reshaped = 0.3 * abs(other.lean - reference.lean) * (leaning and not self._bent[domain, v])
        noise = np.hypot(found.noise_mean[v], reference.sigma * np.hypot(np.expm1(found.noise_log_scale[v]), reshaped))
        linear = np.hypot(np.expm1(found.log_gain[v]), np.exp(found.log_gain[v]) * found.offset[v] / spread)
        sizes = {"reading": np.hypot(linear, self._bent[domain, v]), "noise": noise / spread}
        sizes["slope"] = found.slope_change[v] / spread
        # Far outside the reference's range the equations extrapolate, so a shift is capped at the move that was seen.
        mean, own_spread = self._moments(domain, v)
        largest = np.hypot(np.hypot(mean - self._centre[v], own_spread) / spread, 1)
        scale = min(1, largest / max(*sizes.values(), 1e-9))
        return {kind: float(size * scale) for kind, size in sizes.items()}

    def _level_shift(self, mechanism: CategoryMechanism, sample: Sample, domain: int) -> float:
        """The share of a category's probability that moved, if that is more than chance."""
        rows = self._natural(domain, mechanism.child) & ~self._data.missing[mechanism.child]
        reference_rows = (self._natural(0, mechanism.child) & ~self._data.missing[mechanism.child]).sum()
        if not rows.any() or not reference_rows:
            return 0.0
        as_reference = sample.take(rows)
        as_reference.values[-1] = 0
        expected = mechanism.expected(as_reference).mean(axis=1)
        seen = np.bincount(as_reference.codes(mechanism.child), minlength=len(expected)) / rows.sum()
        chi_square = (2 * (seen - expected) ** 2 / (seen + expected + 1e-9)).sum() / (
            1 / rows.sum() + 1 / reference_rows
        )
        return float(np.abs(seen - expected).sum() / 2 * (chi_square > SHIFT_PRICE + 2 * (len(seen) - 2)))

    def _natural(self, domain: int, variable: int) -> np.ndarray:
        return (self._data.domain_of_row == domain) & ~self._data.intervened[
            domain, self._data.node_of_variable[variable]
        ]

    def _moments(self, domain: int, variable: int) -> tuple[float, float]:
        """In the domain or, where it lacks the variable, over all."""
        for row in (self._straight[variable, self._rows[domain]], self._straight[variable]):
            if len(seen := row[~np.isnan(row)]) and np.ptp(seen):
                return float(seen.mean()), float(seen.std())
        return 0.0, 1.0

    def _fit_locals(
        self, child: int, inputs: np.ndarray, parents: tuple[int, ...], steepness: np.ndarray
    ) -> list[Local | None]:
        target = self._straight[child] - self._centre[child]
        naturals = [self._natural(domain, child) for domain in range(len(self._rows))]
        return [Local.fit(target[rows], inputs[:, rows], parents, steepness) for rows in naturals]

    def _linear_locals(self, graph: Graph) -> dict[int, list[Local | None]]:
        members, found = self._data.coding.members, {}
        for child in self._numbers:
            node = self._data.node_of_variable[child]
            parents = (*(v for parent in sorted(graph[node]) for v in members[parent]), *range(members[node][0], child))
            if (child, parents) not in self._locals:
                inputs = self._straight[list(parents)] - self._centre[list(parents), None]
                for row, parent in zip(inputs, parents, strict=True):
                    if parent not in self._numbers:
                        row[:] = _level_means(self._straight[parent], self._straight[child])
                self._locals[child, parents] = self._fit_locals(
                    child, inputs, parents, 1.0 * np.isin(parents, self._numbers)
                )
            found[child] = self._locals[child, parents]
        return found

    def _mechanism_locals(self, mechanism: Mechanism, sample: Sample) -> list[Local | None]:
        """Each parent enters through what it adds to the fitted mean, so that a curve is not taken for a new slope."""
        inputs, steepness = np.empty((len(mechanism.parents), sample.rows)), np.zeros(len(mechanism.parents))
        shared = sample.values.copy()
        shared[-1] = 0
        whole = mechanism.expected(Sample(sample.variables, shared))
        for at, parent in enumerate(mechanism.parents):
            own, is_number = shared[parent].copy(), parent in self._numbers
            shared[parent] = self._centre[parent] if is_number else 0
            inputs[at] = whole - mechanism.expected(Sample(sample.variables, shared))
            shared[parent] = own
            if is_number:
                steepness[at] = np.cov(own, inputs[at])[0, 1] / (own.var() + 1e-12) + 1e-9
                # Put back the linear part of what the readings took out, since that is what is being measured.
                inputs[at] += steepness[at] * (self._straight[parent] - own)
        inputs[self._data.missing[list(mechanism.parents)]] = np.nan
        return self._fit_locals(mechanism.child, inputs, mechanism.parents, steepness)

    def _explain(self, fitted: dict[int, list[Local | None]], price: float) -> list[Differences]:
        found = []
        for domain in range(1, len(self._rows)):
            both = {child: (own[0], own[domain]) for child, own in fitted.items()}
            pairs: dict[int, Pair] = {child: (one, two) for child, (one, two) in both.items() if one and two}
            found.append(explain(pairs, self._bent[domain] > 0, price))
        return found

    def _readings(self, log_gain: np.ndarray, offset: np.ndarray) -> tuple[Reading, ...]:
        readings = []
        for domain, v in ((domain, v) for domain in range(len(self._rows)) for v in self._numbers):
            bend, ends = self._bends.get((domain, v)), np.array([-8.0, 8.0])
            if bend or log_gain[domain, v] or offset[domain, v]:
                read, straight = (bend.read, bend.true) if bend else (ends, ends)
                true = (straight - self._centre[v]) / np.exp(log_gain[domain, v]) - offset[domain, v] + self._centre[v]
                readings.append(Reading(domain, v, read, true))
        return tuple(readings)


def _level_means(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    seen, levels = ~(np.isnan(codes) | np.isnan(target)), np.nan_to_num(codes).astype(np.intp)
    sums, counts = (np.bincount(levels[seen], weights, levels.max() + 1) for weights in (target[seen], None))
    return np.where(np.isnan(codes), np.nan, (sums / np.maximum(counts, 1))[levels])


def _shape_difference(one: np.ndarray, other: np.ndarray) -> float:
    """The distance between two samples' quantiles once place and spread are taken out, or 0 if chance explains it."""
    samples = [row[~np.isnan(row)] for row in (one, other)]
    if min(map(len, samples)) < 20 or not all(np.ptp(sample) for sample in samples):
        return 0.0
    first, second = (np.quantile(sample, np.linspace(0.03, 0.97, 24)) for sample in samples)
    warp = Warp.to_normal(samples[0])
    scale = first.std() / (second.std() + 1e-12)
    gap = warp.forward((second - second.mean()) * scale + first.mean()) - warp.forward(first)
    evidence = np.mean(gap**2) / sum(1 / len(sample) for sample in samples)
    return float(np.sqrt(np.mean(gap**2)) * (evidence > _SHAPE_DIFFERENCE / 16))
