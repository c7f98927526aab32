"""How far a target moved, and each changed column's share of that, with its uncertainty."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from causalvae._graph.dags import reachable, steps_to
from causalvae._queries.explain.blame import Blame
from causalvae._queries.explain.changes import Finding
from causalvae._queries.explain.incident import Incident
from causalvae._queries.explain.normal import Normal, threshold
from causalvae._queries.explain.replay import Trace, shapley
from causalvae._scm.checks.baseline import column_means, design_effect, outputs

_ROWS_FOR_VARIANCE = 30  # with fewer, that of normal running stands in
_MUCH = 0.2  # of a change
_BEYOND_CHANCE = 3.0  # standard errors
_MOST_SUSPECTS = 5
NINETY = 1.645  # standard errors


@dataclass(frozen=True)
class Movement:
    """Of a number's mean, or of the share of one level: the second of two, or else the one that moved most."""

    column: int
    output: int
    normal: float
    change: float
    error: float

    @classmethod
    def of(cls, normal: Normal, incident: Incident, position: int) -> "Movement":
        column, v, baseline = normal.record.columns[position], normal.variable_of(position), normal.baseline
        cells = incident.values[:, position]
        if position in incident.new_levels:
            cells = np.where(incident.new_levels[position] != "", -1, cells)
        drawn = normal.decoded(normal.model.coding.node_of_column[position], normal.drawn)[:, 0]
        seen, usual = ~np.isnan(cells), column_means(drawn, column)
        by_domain = baseline.means[position] if baseline else [()] * (incident.domains.max() + 1)
        before = np.array([means or usual for means in by_domain])[incident.domains[seen]].mean(axis=0)
        now = outputs(cells[seen], len(column.levels))
        k = 1 if len(column.levels) == 2 else int(np.abs(now.mean(axis=1) - before).argmax())
        variance, persistence = outputs(drawn, len(column.levels))[k].var(), baseline.persistence[v] if baseline else 0
        if persistence and not column.levels:  # drawn rows have no history
            variance = max(variance, normal.unit_of(position) ** 2)
        new_variance = now[k].var() if seen.sum() >= _ROWS_FOR_VARIANCE and not persistence else variance
        parts = (new_variance, int(seen.sum())), (variance, normal.laws[v].rows)
        error = sum(own * design_effect(persistence, rows) / rows for own, rows in parts) ** 0.5
        return cls(position, k, float(before[k]), float(now[k].mean() - before[k]), float(error))

    def read(self, normal: Normal, values: np.ndarray) -> np.ndarray:
        cells = normal.decoded(normal.model.coding.node_of_column[self.column], values)[:, 0]
        return outputs(cells, len(normal.record.columns[self.column].levels))[self.output]

    def is_much(self, amount: float) -> bool:
        return abs(amount) > max(_BEYOND_CHANCE * self.error, _MUCH * abs(self.change))


@dataclass(frozen=True)
class Share:
    amount: float
    error: float
    unforeseen: float  # the part that columns outside the data passed on, beyond what the model expected


Known = dict[Hashable, tuple[dict[int, Share], list[str]]]  # shares and their notes, by all that they depend on


def shares_of_change(
    blame: Blame, movement: Movement, ancestors: list[int], notes: list[str], known: Known
) -> dict[int, Share]:
    """Of the target's `ancestors` that changed; for one row, of all of them. Many graphs give shares already `known`.

    If the target moved by far more than those account for, something else changed. Asking which is then one question
    and not one for each column, so a column that would account for much of the rest needs only to pass one test.
    """

    def shares() -> dict[int, Share]:
        changed = [node for node in blame.changed() if node in ancestors]
        players, arrows = ancestors if blame.rows.values.shape[1] == 1 else changed, blame.arrows()
        reached = np.asarray(reachable(blame.graph.dag)[players].any(axis=0)) | bool(blame.pasts)
        on_the_way = [node for node in ancestors if reached[node] or node in players]
        if (key := (tuple(changed), tuple(on_the_way), arrows[:, on_the_way].tobytes())) not in known:
            said = list[str]()
            known[key] = _shares(blame, movement, players, said), said
        notes.extend(known[key][1])
        return known[key][0]

    def left_over() -> float:
        return movement.change - sum(found[node].amount for node in blame.changed() if node in found)

    def with_suspects(nodes: set[int], counts: Callable[[Share], bool]) -> dict[int, Share]:
        before, blame.suspects = blame.suspects, blame.suspects | nodes
        tried = shares()
        blame.suspects = before | {node for node in nodes if counts(tried[node])}
        return tried if nodes <= blame.suspects else shares()

    normal, count = blame.normal, blame.rows.values.shape[1]
    noise = normal.laws[normal.variable_of(movement.column)].noise * abs(normal.unit_of(movement.column))
    least = max(_BEYOND_CHANCE * noise / count**0.5, _MUCH / 2 * abs(movement.change))
    found = with_suspects(blame.calendar & set(ancestors), lambda share: abs(share.amount) > least)
    others = set(ancestors) - set(blame.changed()) - blame.calendar
    likeliest = sorted((node for node in others if blame.unusual(node) > threshold(1)), key=blame.unusual)
    if likeliest and movement.is_much(left := left_over()):
        found = with_suspects(set(likeliest[-_MOST_SUSPECTS:]), lambda share: share.amount / left > _MUCH)
    if set(blame.changed()) & set(ancestors) and movement.is_much(left_over()):
        notes.append(
            "More is left over than chance explains. The graph may lack an edge, many columns may have changed a "
            "little, or the model may not hold where these rows lie."
        )
    return found


def _shares(blame: Blame, movement: Movement, players: list[int], notes: list[str]) -> dict[int, Share]:
    if not players:
        return {}
    normal, rows, laws, arrows = blame.normal, blame.rows, blame.laws(), blame.arrows()
    target, node_of = normal.variable_of(movement.column), normal.node_of
    descendants = {node: np.isfinite(steps_to(node, arrows.T)) for node in players}
    between = np.isfinite(steps_to(node_of[target], arrows)) & np.any(list(descendants.values()), axis=0)
    pasts = [past for past in blame.pasts if between[node_of[past.variable]]]
    traced = [v for v in laws if between[node_of[v]] and v not in {past.variable for past in pasts}]
    findings = {v: blame.finding(v) for node in blame.changed() for v in blame.members[node]}
    traces = {v: Trace.of(laws[v], rows.values, findings.get(v, Finding()), blame.least) for v in traced}
    groups = [blame.members[node] for node in players]
    shares = shapley(traces, rows.values, pasts, groups, lambda values: movement.read(normal, values))
    slopes = np.zeros((len(rows.values),) * 2)
    for v in traced:
        slopes[v, laws[v].parents] = laws[v].slopes
    for past in (past for past in pasts if not isinstance(past.factor, np.ndarray)):
        slopes[past.variable, past.source] += past.factor * (past.rows >= 0).mean()
    total = np.linalg.inv(np.eye(len(slopes)) - slopes)  # effects × causes
    reach = total[target] * normal.unit_of(movement.column)
    unforeseen = {
        (node_of[parent], node_of[v]): float(amount * reach[v])
        for v, trace in traces.items()
        if trace.passed.any()
        for parent, amount in zip(trace.law.parents, trace.passed_on(rows.values).mean(axis=1), strict=True)
    }
    for pair in (pair for pair, amount in unforeseen.items() if movement.is_much(amount)):
        cause, effect = (blame.graph.names[node] for node in pair)
        notes.append(
            f"{cause!r} was outside anything seen before, and {effect!r} did not follow it as the model expects. "
            f"That is counted as passing the change on, but a change in {effect!r} itself cannot be ruled out."
        )
    found = {}
    for node, own in zip(players, shares[..., rows.seen[target]], strict=True):
        v, (draws, count), amount = blame.members[node][0], own.shape, float(own.mean())
        noise = own.var(axis=0, ddof=1).mean()  # what its ordinary noise does to the target
        by_row = max(noise, own.mean(axis=0).var() - noise / draws) if count >= _ROWS_FOR_VARIANCE else noise
        variance = by_row / count + noise * blame.finding(v).level_error
        variance *= design_effect(laws[v].usual[-1].persistence, count) * (node not in blame.calendar)
        moved = total[:, v] * rows.mean_residual(laws[v])
        for law in (laws[other] for other in traced if other != v):  # the errors of the slopes on the way
            step = moved[law.parents]
            variance += (reach[law.mechanism.child] * law.noise) ** 2 * (step @ law.parent_precision @ step) / law.rows
        passed = sum(part for (cause, _), part in unforeseen.items() if descendants[node][cause])
        found[node] = Share(amount, float(variance**0.5), float(np.clip(passed, -abs(amount), abs(amount))))
    return found
