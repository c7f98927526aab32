"""The domains' adaptors in closed form: their first values, the shifts they show, and the edges they orient."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtrit

from causalvae._graph.dags import Graph, dag_of
from causalvae._graph.equivalence import equivalence_class
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.mechanisms.mechanism import CategoryMechanism, Mechanism, Reading, apply_readings
from causalvae._scm.mechanisms.sample import DOMAIN, NormalScoreTransform, Sample
from causalvae._scm.mechanisms.shifts import Differences, Local, explain, means_by_domain, varies_by_domain
from causalvae._scm.model import SCM
from causalvae._scm.record import Shift

_FEWEST_ROWS = 40
_FEWEST_SEEN = 5  # cells of a column in a domain
_NEIGHBOURS = 8
_BEND_COST = 10.0
_FALSE_SHIFTS = 0.1  # the number that chance is allowed in one table
_TESTS_PER_NODE = 5  # in each domain: place, spread, skew, and the slopes of about two edges
_LEAST_SHIFT_PRICE = 13.0  # chance pays it for about one adaptor in 3000
_ALIGNING_PRICE = 4.0  # a needless small gain does less harm than a missed one
_SHAPE_DIFFERENCE = 25.0  # at the least price
_LONG_TAIL = 2.0  # times the other
_LEAST_OVERLAP = 0.3  # of a domain's rows


def straighten(values: np.ndarray, numbers: list[int], domain: int) -> list[Reading]:
    """Map a number to a normal shape where that makes it a more linear function of the others.

    `values` is variables × one domain's rows. Skewed noise is left alone, since straightening it would bend its edges.
    """
    readings = {v: reading for v in numbers if (reading := _to_normal(values[v], domain, v)) is not None}
    if len(readings) < 2:
        return []
    count = len(readings)
    versions = np.array([*(values[v] for v in readings), *(r.correct(values[v]) for v, r in readings.items())])
    standard = np.nan_to_num(
        (versions - np.nanmean(versions, 1, keepdims=True)) / np.nanstd(versions, 1, keepdims=True)
    )
    products, rows = standard @ standard.T, values.shape[1]
    chosen = np.arange(count) + count
    closeness = np.abs(products[count:, count:]) - np.diag(np.full(count, np.inf))
    neighbours = np.argsort(-closeness, kind="stable")[:, : min(_NEIGHBOURS, count - 1)]
    ridge = 1e-6 * rows * np.eye(neighbours.shape[1])
    for _ in range(3):
        for own in range(count):
            others, both = chosen[neighbours[own]][:, None], [own, own + count]
            across = products[others, both]
            explained = (across * np.linalg.solve(products[others, others.T] + ridge, across)).sum(axis=0)
            raw, straight = products[both, both] - explained
            chosen[own] = own + count * (rows * np.log(max(raw, 1e-9) / max(straight, 1e-9)) > _BEND_COST)
    return [reading for reading, version in zip(readings.values(), chosen, strict=True) if version >= count]


def _to_normal(row: np.ndarray, domain: int, variable: int) -> Reading | None:
    seen = row[~np.isnan(row)]
    if len(seen) < _FEWEST_ROWS or len(np.unique(seen)) < 10:
        return None
    warp = NormalScoreTransform.to_normal(seen, knots=17)
    read = np.unique(warp.values)
    return Reading(domain, variable, read, seen.mean() + seen.std() * warp.forward(read)) if len(read) > 2 else None


def _is_skewed(row: np.ndarray) -> bool:
    below, above = np.diff(np.nanquantile(row, [0.05, 0.5, 0.95]))
    return bool(max(below, above) > _LONG_TAIL * min(below, above))


def _matched(bend: Reading, reference: Reading, row: np.ndarray) -> Reading:
    """`bend`, placed and stretched to agree with the reference's where the two domains have the same values.

    A domain whose skewed column only lies higher has a larger spread too, which is no gain of its instrument.
    """
    shared = row[(row > reference.read[1]) & (row < reference.read[-2])]
    if len(shared) < _LEAST_OVERLAP * np.count_nonzero(~np.isnan(row)) or not np.ptp(shared):
        return bend
    return replace(bend, true=np.polyval(np.polyfit(bend.correct(shared), reference.correct(shared), 1), bend.true))


def shift_prices(rows: np.ndarray, nodes: int) -> np.ndarray:
    """What a shift must gain in twice the log-likelihood, for domains of these sizes, the reference first.

    It is Bonferroni's bound for all the tests in the table, on Student's t with Welch's degrees of freedom.
    """
    rows = np.maximum(rows, 3.0)
    freedom = (1 / rows + 1 / rows[0]) ** 2 / (1 / rows**2 / (rows - 1) + 1 / rows[0] ** 2 / (rows[0] - 1))
    level = _FALSE_SHIFTS / (_TESTS_PER_NODE * nodes * (len(rows) - 1))
    return np.maximum(stdtrit(freedom, level / 2) ** 2, _LEAST_SHIFT_PRICE)


class Adaptors:
    def __init__(self, data: Data, monitor: Monitor | None = None, table_nodes: int = 0) -> None:
        """`table_nodes` counts the nodes that are tested for shifts, if `data` is only a part of the table."""
        self._table_nodes = table_nodes
        self._data, self._by_domain = data, (data.domain_of_row, data.domains)
        counts = np.bincount(data.domain_of_row, minlength=data.domains)
        self._rows = np.split(np.argsort(data.domain_of_row, kind="stable"), np.cumsum(counts)[:-1])
        self._numbers = [v for v, node in enumerate(data.node_of_variable) if not data.coding.nodes[node].levels]
        self._prices = shift_prices(counts, max(len(data.node_of_variable), table_nodes))
        self._bends, self._bent = self._find_bends(monitor or Monitor())
        self._straight = apply_readings(tuple(self._bends.values()), data.as_read)
        self._means, self._spreads = self._moments()
        self._centre = self._means[0]
        first = data.as_read[[members[0] for members in data.coding.members]]
        self._lacks = means_by_domain(1.0 * ~np.isnan(first), *self._by_domain) * counts[:, None] < _FEWEST_SEEN
        self._locals: dict[tuple[int, tuple[int, ...]], Local] = {}
        self._costs: dict[Graph, float] = {}

    def on(self, data: Data) -> "Adaptors":
        """For the same rows, with draws of what they do not show."""
        return Adaptors(data, None, self._table_nodes)

    def standardising(self) -> tuple[Reading, ...]:
        """A start that needs no graph: every domain gets the reference's spread."""
        log_gain = np.log(self._spreads / self._spreads[0])
        return self._readings(log_gain, np.zeros_like(log_gain))

    def aligning(self, graph: Graph) -> tuple[Reading, ...]:
        """The readings under which the domains share the graph's slopes."""
        found = explain(self._linear_locals(graph), self._bent > 0, np.full(self._data.domains, _ALIGNING_PRICE))
        return self._readings(found.log_gain, found.offset)

    def cost(self, graph: Graph) -> float:
        """How much must shift if this is the graph. Of two equivalent graphs, the true one needs less."""
        if graph not in self._costs:
            judged = self._judged(graph)[:, self._data.node_of_variable]
            fitted = self._linear_locals(graph)
            if not judged.all():
                fitted = [replace(local, compared=local.compared & judged[:, local.child]) for local in fitted]
            self._costs[graph] = explain(fitted, self._bent > 0, self._prices).cost
        return self._costs[graph]

    def _judged(self, graph: Graph) -> np.ndarray:
        """Domains × nodes: whether the node can be compared with the reference in every graph equivalent to this.

        A shift is not seen where a cause is absent, so it would be cheapest to make an absent column the cause of all.
        """
        unseen = (self._lacks | self._lacks[0]).astype(float)
        if not unseen.any():
            return unseen == 0
        possible = equivalence_class(dag_of(graph))
        component = connected_components(possible & possible.T)[1]
        in_family = possible | np.eye(len(graph), dtype=bool)
        return np.asarray(unseen @ in_family @ (component[:, None] == component) == 0)

    def shifts(self, model: SCM, domains: tuple[str, ...], nodes: tuple[str, ...]) -> tuple[Shift, ...]:
        """For each domain and node that moved, its largest shift. `nodes` are the names in the coding's order."""
        # Rows with a gap in a family are left out of its regressions, so what stands in the gap does not matter.
        values = np.nan_to_num(apply_readings(model.readings, self._data.as_read))
        values[-1] = 0  # what the mechanisms expect in the reference
        sample, mechanisms = Sample(model.variables, values), model.mechanisms
        fitted = {m.child: self._mechanism_local(m, sample) for m in mechanisms if m.child in self._numbers}
        found = explain(list(fitted.values()), self._bent > 0, self._prices)
        with_children = {parent for mechanism in mechanisms for parent in mechanism.parents}
        largest: dict[tuple[int, int], Shift] = {}
        for mechanism in mechanisms:
            v, node = mechanism.child, int(self._data.node_of_variable[mechanism.child])
            if isinstance(mechanism, CategoryMechanism):
                sizes = {"noise": self._level_shifts(mechanism, sample)}
            else:
                sizes = self._sizes(found, fitted[v])
            for domain in range(1, len(domains)):
                own = {kind: float(size[domain]) for kind, size in sizes.items()}
                kind, known = max(own, key=own.__getitem__), largest.get((domain, node))
                if own[kind] > (known.size if known else 0):
                    ambiguous = kind != "slope" and v not in with_children and v in self._numbers
                    largest[domain, node] = Shift(domains[domain], nodes[node], kind, own[kind], ambiguous)  # type: ignore[arg-type]
        return tuple(largest[key] for key in sorted(largest))

    def _find_bends(self, monitor: Monitor) -> tuple[dict[tuple[int, int], Reading], np.ndarray]:
        """The bends by domain and variable, and how far each such reading is from the reference's shape."""
        data, bends = self._data, dict[tuple[int, int], Reading]()
        bent, reference = np.zeros((data.domains, len(data.node_of_variable))), data.as_read[:, self._rows[0]]
        for domain, rows in enumerate(self._rows):
            if monitor.should_stop():  # to straighten some domains alone would set them apart
                return {}, 0 * bent
            part = data.as_read[:, rows]
            bends |= {(domain, reading.variable): reading for reading in straighten(part, self._numbers, domain)}
            for v in self._numbers if domain else ():
                if (domain, v) in bends or (0, v) in bends:
                    bent[domain, v] = _shape_difference(reference[v], part[v], self._prices[domain])
                if (domain, v) in bends and (0, v) in bends and not bent[domain, v] and _is_skewed(reference[v]):
                    bends[domain, v] = _matched(bends[domain, v], bends[0, v], part[v])
        return bends, bent

    def _sizes(self, found: Differences, local: Local) -> dict[str, np.ndarray]:
        """The root mean square change that each kind of shift makes, in the reference's standard deviations."""
        v = local.child
        spread, bent, log_gain = self._spreads[0, v], self._bent[:, v], found.log_gain[:, v]
        lean = np.abs(local.lean - local.lean[0])
        leaning = lean > np.sqrt((self._prices + 3) * (1 / local.rows + 1 / local.rows[0]))
        reshaped = np.hypot(np.expm1(found.noise_log_scale[:, v]), 0.3 * lean * (leaning & (bent == 0)))
        linear = np.hypot(np.expm1(log_gain), np.exp(log_gain) * found.offset[:, v] / spread)
        sizes = {
            "reading": np.hypot(linear, bent),
            "noise": np.hypot(found.noise_mean[:, v], local.sigma[0] * reshaped) / spread,
            "slope": found.slope_change[:, v] / spread,
        }
        # Far outside the reference's range the equations extrapolate, so a shift is capped at the move that was seen.
        largest = np.hypot(np.hypot(self._means[:, v] - self._centre[v], self._spreads[:, v]) / spread, 1)
        scale = np.minimum(1, largest / np.max(list(sizes.values()), axis=0, initial=1e-9))
        return {kind: size * scale * local.compared for kind, size in sizes.items()}

    def _level_shifts(self, mechanism: CategoryMechanism, sample: Sample) -> np.ndarray:
        """The share of a category's probability that moved in each domain, if that is more than chance."""
        usable = self._natural(mechanism.child) & ~self._data.missing[mechanism.child]
        domain, domains = self._data.domain_of_row[usable], self._data.domains
        rows, chances = np.bincount(domain, minlength=domains), mechanism.expected(sample)[:, usable]
        levels = np.arange(len(chances))[:, None] == sample.codes(mechanism.child)[usable]
        seen, expected = (means_by_domain(shares, domain, domains) for shares in (1.0 * levels, chances))
        effective_rows = rows * rows[0] / np.maximum(rows + rows[0], 1)
        chi_square = (2 * (seen - expected) ** 2 / (seen + expected + 1e-9)).sum(axis=1) * effective_rows
        return np.abs(seen - expected).sum(axis=1) / 2 * (chi_square > self._prices + 2 * (len(levels) - 2))

    def _natural(self, variable: int) -> np.ndarray:
        """The rows in which no experiment set the variable."""
        return ~self._data.intervened[self._data.domain_of_row, self._data.node_of_variable[variable]]

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and spreads, domains × variables. Where a domain lacks a variable, they are those over all."""
        values = self._straight[:-1]

        def within(group: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            means = means_by_domain(values, group, groups)
            spreads = np.sqrt(means_by_domain((values - means[group].T) ** 2, group, groups))
            return np.column_stack([varies_by_domain(row, group, groups) for row in values]), means, spreads

        varies, means, spreads = within(*self._by_domain)
        ever, mean, spread = within(np.zeros_like(self._data.domain_of_row), 1)
        return np.where(varies, means, ever * mean), np.where(varies, spreads, np.where(ever, spread, 1))

    def _fit_local(self, child: int, inputs: np.ndarray, parents: tuple[int, ...], steepness: np.ndarray) -> Local:
        target = np.where(self._natural(child), self._straight[child] - self._centre[child], np.nan)
        return Local.fit(child, list(parents), steepness, np.vstack([inputs, target]), *self._by_domain)

    def _linear_locals(self, graph: Graph) -> list[Local]:
        members, found = self._data.coding.members, []
        for child in self._numbers:
            node = self._data.node_of_variable[child]
            parents = (*(v for parent in sorted(graph[node]) for v in members[parent]), *range(members[node][0], child))
            if (child, parents) not in self._locals:
                inputs = self._straight[list(parents)] - self._centre[list(parents), None]
                for row, parent in zip(inputs, parents, strict=True):
                    if parent not in self._numbers:
                        row[:] = _level_means(self._straight[parent], self._straight[child])
                steepness = 1.0 * np.isin(parents, self._numbers)
                self._locals[child, parents] = self._fit_local(child, inputs, parents, steepness)
            found.append(self._locals[child, parents])
        return found

    def _mechanism_local(self, mechanism: Mechanism, sample: Sample) -> Local:
        """Each parent enters through what it adds to the fitted mean, so that a curve is not taken for a new slope."""
        inputs, steepness = np.empty((len(mechanism.parents), sample.rows)), np.zeros(len(mechanism.parents))
        shared, family = np.empty_like(sample.values), [*mechanism.parents, DOMAIN]
        shared[family] = sample.values[family]
        whole = mechanism.expected(Sample(sample.variables, shared))
        for at, parent in enumerate(mechanism.parents):
            own, is_number = sample.values[parent], parent in self._numbers
            shared[parent] = self._centre[parent] if is_number else 0
            inputs[at] = whole - mechanism.expected(Sample(sample.variables, shared))
            shared[parent] = own
            if is_number:
                steepness[at] = np.cov(own, inputs[at])[0, 1] / (own.var() + 1e-12) + 1e-9
                # Put back the linear part of what the readings took out, since that is what is being measured.
                inputs[at] += steepness[at] * (self._straight[parent] - own)
        inputs[self._data.missing[list(mechanism.parents)]] = np.nan
        return self._fit_local(mechanism.child, inputs, mechanism.parents, steepness)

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


def _shape_difference(one: np.ndarray, other: np.ndarray, price: float) -> float:
    """The distance between two samples' quantiles once place and spread are taken out, or 0 if chance explains it."""
    samples = [row[~np.isnan(row)] for row in (one, other)]
    if min(map(len, samples)) < 20 or not all(np.ptp(sample) for sample in samples):
        return 0.0
    first, second = (np.quantile(sample, np.linspace(0.03, 0.97, 24)) for sample in samples)
    warp = NormalScoreTransform.to_normal(samples[0])
    scale = first.std() / (second.std() + 1e-12)
    placed = [(second - second.mean()) * scale + first.mean()]
    if np.ptp(second):  # a long tail sways mean and spread, so the line is also fitted where the values are dense
        placed.append(np.polyval(np.polyfit(second, first, 1, w=np.exp(warp.log_slope(first))), second))
    square = min(np.mean((warp.forward(own) - warp.forward(first)) ** 2) for own in placed)
    evidence = square / sum(1 / len(sample) for sample in samples)
    return float(np.sqrt(square) * (evidence > _SHAPE_DIFFERENCE / 16 * price / _LEAST_SHIFT_PRICE))
