"""The learner on a table of codes. It is given draws of the true codes, so that their noise invents no edges."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from causalvae._data.rows import Rows
from causalvae._data.table import Table
from causalvae._discovery.codes.chances import tempered
from causalvae._discovery.codes.likelihood import NoisyLikelihood
from causalvae._discovery.codes.plain import node_features
from causalvae._discovery.codes.search import NoisySearch, Scored
from causalvae._discovery.methods import DagGnnSettings
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.latent.gaps import Gaussian
from causalvae._scm.mechanisms.mechanism import ReadingNoise
from causalvae._scm.record import Fit
from causalvae._stats.groups import centred
from causalvae._stats.ranks import standardised_with_gaps

_MOST_PLAIN = 20  # nodes beside the codes; those least related to any code are left to the learner alone
_FEWEST_TOGETHER = 10  # rows that show both ends of an edge


def without_noise(
    table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor
) -> tuple[Table, Callable[[Fit], Fit]]:
    """The table with a draw of each true code, and what turns a fit to that into a fit to the codes as read."""
    if not table.coded or "certainty" in settings.without:
        return table, lambda fit: fit
    moments = _Moments.of(table)
    graphs = moments.search(constraints).run(settings.seed, monitor)
    drawn = moments.drawn(graphs[0], np.random.default_rng(settings.seed))

    def as_read(fit: Fit) -> Fit:
        graph = tempered(fit.graph, graphs, [table.nodes[at] for at in moments.nodes], table.coded)
        return moments.with_noise(replace(fit, graph=graph), graphs[0])

    return drawn, as_read


@dataclass(frozen=True, eq=False)
class _Moments:
    """The codes, and the other nodes that matter most to them, centred in each domain."""

    table: Table
    nodes: np.ndarray  # positions in `table.nodes`
    owner: np.ndarray  # each variable's place in `nodes`
    values: np.ndarray  # rows × variables, with variance 1
    scales: np.ndarray  # by which they were divided
    columns: np.ndarray  # the table's column for each variable that is a code, and −1 for the others
    natural: np.ndarray  # the rows in which no experiment set any of these nodes

    @classmethod
    def of(cls, table: Table) -> "_Moments":
        rows = Rows(table)
        coding, domain = rows.coding, rows.encoded[-1].astype(np.intp)
        is_code = np.array([table.nodes[at] in table.coded for at in coding.positions])
        features = [
            centred(table.values[:, node.columns] if code else own, domain)
            for node, code, own in zip(coding.nodes, is_code, node_features(rows), strict=True)
        ]
        features = [own[:, np.nan_to_num(own).any(axis=0)] for own in features]
        codes = np.nan_to_num(standardised_with_gaps(np.hstack([features[at] for at in np.flatnonzero(is_code)])))
        related = np.array(
            [np.abs(np.nan_to_num(standardised_with_gaps(own)).T @ codes).max(initial=0) for own in features]
        )
        ranked = np.argsort(-np.where(is_code, np.inf, related), kind="stable")[: is_code.sum() + _MOST_PLAIN]
        kept = sorted(at for at in ranked if features[at].shape[1])
        values = np.hstack([features[at] for at in kept])
        scales = np.nanstd(values, axis=0)
        columns = [coding.nodes[at].columns if is_code[at] else [-1] * features[at].shape[1] for at in kept]
        names = {table.nodes[coding.positions[at]] for at in kept}
        natural = ~np.isin(domain, [table.domains.index(where) for where, node in table.intervened if node in names])
        owner = np.repeat(np.arange(len(kept)), [len(own) for own in columns])
        natural = natural if natural.any() else ~natural
        return cls(table, coding.positions[kept], owner, values / scales, scales, np.concatenate(columns), natural)

    def search(self, constraints: Constraints) -> NoisySearch:
        values = self.values[self.natural]
        seen = 1.0 * ~np.isnan(values[:, np.unique(self.owner, return_index=True)[1]])
        together, widths = np.maximum(seen.T @ seen, 1), np.bincount(self.owner)
        rows = together[~np.eye(len(widths), dtype=bool)].mean()
        covariance = Gaussian.fit(values.T).covariance
        covariance += np.eye(len(covariance)) * (1e-4 + 0.1 * len(covariance) / rows**1.5)
        likelihood = NoisyLikelihood(covariance, np.flatnonzero(self.columns >= 0), rows)
        sparsity = 2 * np.log(max(len(widths) / 2, 2))  # from prior odds of about one edge for each node
        cost = (np.outer(widths, widths) * np.log(rows) + sparsity) * np.maximum(rows / together, 1)
        allowed, required = (own[np.ix_(self.nodes, self.nodes)] for own in (constraints.allowed, constraints.required))
        known = Constraints(allowed & (together >= _FEWEST_TOGETHER) | required, required)
        return NoisySearch(likelihood, self.owner, known, cost, np.log(rows) + sparsity)

    def drawn(self, graph: Scored, rng: np.random.Generator) -> Table:
        """The table with one draw of each true code, given all that its row has."""
        true, noise, codes = graph.fit.true, graph.fit.noise, np.flatnonzero(self.columns >= 0)
        if not noise.any():
            return self.table
        errors = np.diag(noise)[codes]
        joint = np.block([[true + np.diag(noise), errors.T], [errors, errors[:, codes]]])
        order = Rows(self.table).balanced_order()
        order = order[self.natural[order]]
        lines = np.vstack([self.values[order].T, np.full((len(codes), len(order)), np.nan)])
        values = self.table.values.copy()
        errors = Gaussian(np.zeros(len(joint)), joint).fill(lines, rng)[len(true) :]
        values[np.ix_(order, self.columns[codes])] -= errors.T * self.scales[codes]
        return replace(self.table, values=values)

    def with_noise(self, fit: Fit, graph: Scored) -> Fit:
        """The fit to the draws, as a model of the codes that the encoders give."""
        if fit.model is None or not graph.fit.noise.any():
            return fit
        coding = fit.model.coding
        variable_of = {
            column: variable
            for node, members in zip(coding.nodes, coding.members, strict=True)
            for column, variable in zip(node.columns, members, strict=False)
        }
        blurs = {blur.variable: blur for blur in fit.model.reading_noise}
        shares = dict(fit.reading_noise)
        for at in np.flatnonzero(self.columns >= 0)[::-1]:
            variable, share = variable_of[self.columns[at]], float(graph.fit.noise[at])
            blurs[variable] = ReadingNoise(variable, float(share**0.5 * self.scales[at]), False, share)
            shares[self.table.columns[self.columns[at]].node] = share
        return replace(fit, model=replace(fit.model, reading_noise=tuple(blurs.values())), reading_noise=shares)
