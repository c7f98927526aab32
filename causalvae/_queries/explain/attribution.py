"""Why a column's mean moved, or why one row is odd: the change, shared among the columns where it began."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_number
from causalvae._errors import InputError, counted, joined, listed
from causalvae._graph.graph import CausalGraph
from causalvae._queries.explain.blame import Blame
from causalvae._queries.explain.changes import novelty
from causalvae._queries.explain.description import Change
from causalvae._queries.explain.incident import Incident, Reading, constants_of, frame_of, given_columns, read_incident
from causalvae._queries.explain.normal import Normal
from causalvae._queries.explain.shares import NINETY, Movement, Share
from causalvae._queries.explain.versions import Version, averaged_share, chance_of, deciding_arrow, versions
from causalvae._queries.interventions import model_of, position_of
from causalvae._scm.checks.mended import with_missing_edges
from causalvae._scm.record import Record
from causalvae._threads import one_blas_thread

_MOST_ROWS = 20_000  # that are run through the model; the change itself is of all
_WORTH_NAMING = 0.2  # the chance that a change began at a column
_MOST_ARROWS = 3  # on which the blame is said to depend
_DOUBTS = {  # why others may be to blame in place of a named column
    "open": "The earlier data do not say which way an edge at {name!r} points. The other way round, {others} would be "
    "blamed as well or instead.",
    "overruled": "In the result's graph both {name!r} and {others} would have changed. With the edge between them "
    "reversed one change is enough, so the blame follows that direction.",
    "following": "{others} followed the change in {name!r} row by row, by a link that the graph lacks. That is counted "
    "as passing it on, but both may have changed at once.",
    "doubtful": "The change in {name!r} reaches {others} by a doubtful edge. Without it, that changed too.",
    "far": "{others} lay far outside anything seen before, so {name!r} may only be passing that change on.",
    "shared": "The direction between {name!r} and {others} is unknown, and so is each one's share.",
}


@dataclass(frozen=True)
class Cause:
    column: str
    contribution: float | None  # None without a target
    unusual: float  # given its causes, as a normal score
    interval: tuple[float, float] | None = None  # 90%
    changed: list[str] = field(default_factory=list)  # keys of `Finding.scores`, "constant", "calendar" or "past"
    description: str = ""
    path: list[str] = field(default_factory=list)  # the shortest to the target
    candidates: list[str] = field(default_factory=list)  # who else may be to blame
    hidden: bool = False
    segment: dict[str, list[str]] | None = None  # the column and the levels to which the change is confined
    p_origin: float | None = None  # the share of the likely graphs that blame it; None where there are none


@dataclass(frozen=True, eq=False)
class Account:
    target: str | None
    rows: int
    row: int | None
    causes: list[Cause]
    elsewhere: list[Cause]  # changes that do not reach the target
    columns: list[Cause]  # all, changed or not
    graph: CausalGraph
    notes: list[str]
    level: str | None = None  # of a category, the level whose share is explained
    normal: float | None = None
    change: float | None = None
    change_interval: tuple[float, float] | None = None

    @property
    def has_moved(self) -> bool:
        return self.change_interval is not None and not self.change_interval[0] <= 0 <= self.change_interval[1]


@one_blas_thread()
def explain(record: Record, data: Any, target: Any, row: int | None, domain: str | None, reading: Reading) -> Account:
    record, caution = _mended(record)
    whole = read_incident(record, frame_of(data, record, reading), domain)
    whole = whole if row is None else whole.take(np.array([_row_at(row, len(whole.frame))]))
    count, target = len(whole.frame), None if target is None else str(target)
    column = None if target is None or target in constants_of(record) else position_of(target, record)
    _check_target(whole, target, column, row)
    incident = whole
    if count > _MOST_ROWS and not record.in_time:
        incident = whole.take(np.sort(np.random.default_rng(0).permutation(count)[:_MOST_ROWS]))
    normal = Normal(record, model_of(record), incident.domains)
    blame = Blame(normal, incident.filled(normal), incident.pasts(normal))
    goal = None if column is None else blame.graph.position[record.columns[column].node]
    movement = None if column is None else Movement.of(normal, whole, column)
    account = Account(target, count, row, [], [], [], blame.graph, [*caution, *whole.notes])
    if movement:
        account = _with_movement(account, movement, record)
    account = _with_causes(account, versions(blame, goal, movement), incident, goal)
    if normal.is_series and not record.timeline:
        account.notes.append(
            "The earlier rows follow from each other, as in a series, so only large changes and strong edges count. "
            "Learning with --time gives a sharper answer."
        )
    return _with_constants(account, whole, normal)


def _mended(record: Record) -> tuple[Record, list[str]]:
    """With the edges that a contradicted graph lacks, and a note that says so."""
    verdict, summaries = record.verdict, record.summaries
    if not (verdict and verdict.contradicted):
        return record, []
    edges = [f"{edge.source} {'--' if edge.either_way else '->'} {edge.target}" for edge in verdict.missing]
    note = f"The earlier data show that the graph lacks {joined(edges, most=3)}."
    if not (summaries and (mended := summaries.mended)):
        return record, [f"{note} A column may be blamed for what it only passes on; run fit again to allow for that."]
    graph, summaries = with_missing_edges(record.graph, verdict), replace(summaries, baseline=mended.baseline)
    record = replace(record, graph=graph, model=mended.model, summaries=summaries)
    return record, [f"{note} The answer allows for that."]


def _with_movement(account: Account, movement: Movement, record: Record) -> Account:
    levels, change = record.columns[movement.column].levels, movement.change
    if record.timeline and movement.column in record.timeline.walks:
        account.notes.append(
            f"{account.target!r} has no steady level, so the figures are of its change from one step to the next."
        )
    level, interval = levels[movement.output] if levels else None, _interval(change, movement.error)
    return replace(account, level=level, normal=movement.normal, change=change, change_interval=interval)


def _interval(amount: float, error: float) -> tuple[float, float]:
    return amount - NINETY * error, amount + NINETY * error


def _with_causes(account: Account, told: list[Version], incident: Incident, goal: int | None) -> Account:
    """Figures are averages over the graphs. Words and paths are from the likeliest graph that blames the column."""
    record, tested = told[0].blame.normal.record, told[0].blame.tested
    blaming = {node: [own for own in told if node in own.origins] for node in tested}
    changing = {node: [own for own in told if node in own.changed] for node in tested}
    least = min(_WORTH_NAMING, max(map(chance_of, blaming.values())))
    named = [node for node in tested if blaming[node] and chance_of(blaming[node]) >= least]
    apart = [node for node in tested if node not in named and chance_of(changing[node]) >= 0.5]
    leading = {node: (blaming[node] or changing[node] or told)[0] for node in tested}
    causes = {node: _averaged(node, told, leading[node], incident, goal) for node in tested}
    named.sort(key=lambda node: _rank(causes[node], [own.shares.get(node) for own in blaming[node]], account))
    apart.sort(key=lambda node: -causes[node].unusual)
    main = leading[named[0]] if named else told[0]
    account.notes.extend([*main.notes, *_on_open_arrows(named, told)])
    for node in named:
        instead = [other for own in told if node not in own.origins for other in own.origins]
        instead = [other for other, _ in Counter(instead).most_common() if other not in leading[node].origins]
        candidates = _candidates(leading[node].blame, node, goal, instead, account.notes)
        causes[node] = replace(causes[node], candidates=candidates)
    ranked, elsewhere, columns = (_by_column([causes[at] for at in group], record) for group in (named, apart, tested))
    return replace(account, causes=ranked, elsewhere=elsewhere, columns=columns, graph=main.blame.graph)


def _averaged(node: int, told: list[Version], leading: Version, incident: Incident, goal: int | None) -> Cause:
    cause = _described(leading.blame, incident, node, node in leading.changed, goal)
    cause = replace(cause, unusual=sum(own.chance * own.blame.unusual(node) for own in told))
    if leading.blame.normal.record.has_chances:
        cause = replace(cause, p_origin=chance_of([own for own in told if node in own.origins]))
    if sharing := [own for own in (leading, *told) if node in own.shares]:
        amount, interval = averaged_share(node, told)
        path = _path(sharing[0].blame, node, sharing[0].steps)
        cause = replace(cause, contribution=amount, interval=interval, path=path)
    return cause


def _on_open_arrows(named: list[int], told: list[Version]) -> Iterator[str]:
    names, seen = told[0].blame.graph.names, set[frozenset[int]]()
    for node in named:
        chance = chance_of([own for own in told if node in own.origins])
        if chance > 1 - _WORTH_NAMING / 2 or len(seen) == _MOST_ARROWS:
            continue
        source, target = deciding_arrow(node, told)
        if frozenset((source, target)) not in seen:
            seen.add(frozenset((source, target)))
            yield (
                f"The blame depends on an open arrow. {names[node]!r} is blamed in {chance:.0%} of the likely graphs, "
                f"above all where {names[source]!r} acts on {names[target]!r} and not the reverse. If you know which "
                "way that points, learn again with --forbid for the other."
            )


def _with_constants(account: Account, incident: Incident, normal: Normal) -> Account:
    """Columns that never varied before have no edges, so they can be named but get no share."""
    share, causes, constants = None if account.change is None else 0.0, account.causes, constants_of(normal.record)
    departed = [_departure(name, texts, constants[name], normal, share) for name, texts in incident.departures.items()]
    others = sorted((cause for cause in departed if cause.column != account.target), key=lambda cause: -cause.unusual)
    if account.change is None:
        causes = sorted(causes + others, key=lambda cause: -cause.unusual) or departed
    elif others:
        names = [cause.column for cause in others]
        causes = [replace(first, candidates=first.candidates + names) for first in causes[:1]] + causes[1:] + others
        account.notes.append(
            f"{listed(names)} never varied before, so no edge is known and no share can be given. A change there may "
            "be what set off the rest."
        )
    account = replace(account, causes=causes, columns=account.columns + departed)
    if account.target not in constants:
        return account
    constant, cells = constants[str(account.target)], incident.frame.rename(columns=str)[account.target]
    account.notes.append(
        f"{account.target!r} was always {constant} in the earlier data, so nothing is known of its causes. "
        "These are the columns where something began, whether or not it reached the target."
    )
    before, now = as_number(constant), pd.to_numeric(cells, errors="coerce").mean()
    return account if before is None or pd.isna(now) else replace(account, normal=before, change=float(now - before))


def _by_column(causes: list[Cause], record: Record) -> list[Cause]:
    """A subject's level is part of its column's own mechanism."""
    levels = given_columns(record, "level").items()
    owner = {record.model_columns[column].node: record.columns[given.source].node for column, given in levels}
    merged: dict[str, Cause] = {}
    for cause in causes:
        name = owner.get(cause.column, cause.column)
        cause = replace(cause, column=name, path=cause.path[cause.column in owner :])
        if other := merged.get(name):
            spans = [part.interval for part in (other, cause) if part.interval]
            share = None if cause.contribution is None else cause.contribution + (other.contribution or 0)
            reach = float(np.linalg.norm([high - low for low, high in spans])) / 2
            cause = replace(
                max(other, cause, key=lambda part: part.unusual),
                contribution=share,
                interval=(share - reach, share + reach) if spans and share is not None else None,
                p_origin=max(other, cause, key=lambda part: part.p_origin or 0).p_origin,
                changed=list(dict.fromkeys(other.changed + cause.changed)),
                description="; ".join(filter(None, [other.description, cause.description])),
            )
        merged[name] = cause
    return list(merged.values())


def _row_at(row: Any, rows: int) -> int:
    if not isinstance(row, Integral) or isinstance(row, bool) or not 1 <= row <= rows:  # type: ignore[operator]
        raise InputError(f"There is no row {row!r}. The new data have {counted(rows, 'row')}, counted from 1.")
    return int(row) - 1


def _check_target(incident: Incident, target: str | None, column: int | None, row: int | None) -> None:
    if target is None or column in incident.new_levels:
        return
    if np.isnan(incident.values[:, column]).all() if column is not None else target not in map(str, incident.frame):
        where = "The new data have no values" if row is None else f"Row {row} has no value"
        raise InputError(f"{where} of the target {target!r}. Add them, name another target, or name none.")


def _rank(cause: Cause, shares: list[Share | None], account: Account) -> tuple[int, float]:
    """Shares that push the way that the target moved, then other clear shares, then the rest, most unusual first."""
    clear = [share is not None and abs(share.amount) > NINETY * share.error for share in shares]
    if cause.contribution is None or np.mean(clear) < 0.5:
        return 2, -cause.unusual
    return int(account.has_moved and cause.contribution * (account.change or 0) < 0), -abs(cause.contribution)


def _path(blame: Blame, node: int, steps: np.ndarray) -> list[str]:
    """Of equally short ones, by the strongest edges."""
    path, arrows, strength = [node], blame.arrows(), blame.graph.matrix("strength")
    while steps[path[-1]]:
        nearer = np.flatnonzero(arrows[path[-1]] & (steps == steps[path[-1]] - 1))
        path.append(int(nearer[strength[path[-1], nearer].argmax()]))
    return [blame.graph.names[at] for at in path]


def _candidates(blame: Blame, node: int, goal: int | None, instead: list[int], notes: list[str]) -> list[str]:
    """`instead` are those that the likely graphs blame where they clear this node."""
    names, normal, law = blame.graph.names, blame.normal, blame.law(blame.members[node][0])
    is_far = np.abs(law.doubt(blame.rows.values)).mean(axis=1) > law.noise
    unweighed = blame.graph.loose[node] & (not normal.record.has_chances)
    others = blame.rivals(node, goal) | {
        "overruled": [sum(pair) - node for pair in blame.overruled if node in pair],
        "following": [effect for cause, effect in blame.added if blame.graph.reaches(node, cause)],
        "far": [normal.node_of[parent] for parent in compress(law.parents, is_far)],
        "shared": [other for other in blame.changed() if other > node and unweighed[other]],
    }
    for why in filter(others.get, _DOUBTS):
        notes.append(_DOUBTS[why].format(name=names[node], others=listed([names[other] for other in others[why]])))
    unseen = (normal.node_of[parent] for parent in law.parents if not blame.rows.seen[parent].any())
    absent = [other for other in unseen if other < len(normal.record.nodes)]
    found = [other for why in _DOUBTS if why != "shared" for other in others[why]]
    return [names[other] for other in dict.fromkeys(instead + found + absent)]


def _described(blame: Blame, incident: Incident, node: int, has_changed: bool, goal: int | None) -> Cause:
    own = blame.graph.nodes[node]
    cause = Cause(own.name, None if goal is None else 0.0, blame.unusual(node), hidden=own.hidden)
    if not has_changed:
        return cause
    if node in blame.calendar:
        kind, words = ("past", "a common factor's past") if node in blame.common else ("calendar", "the calendar")
        return replace(cause, changed=[kind], description=words)
    change = Change(blame, incident, node)
    return replace(cause, changed=change.kinds, description=change.description, segment=change.segment)


def _departure(name: str, texts: np.ndarray, constant: str, normal: Normal, share: float | None) -> Cause:
    others = texts[texts != ""]
    now = others[0] if len(set(others)) == 1 else f"{others[0]} and more"
    description = f"was always {constant}; now {now} in {counted(len(others), 'row')}"
    unusual = novelty(texts != "", normal.record.rows, in_series=normal.is_series)
    return Cause(name, share, unusual, changed=["constant"], description=description)
