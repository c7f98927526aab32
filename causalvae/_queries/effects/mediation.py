"""Direct and indirect effects: the total, less the effect with the mediators held where each row has them."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalvae._errors import InputError, joined
from causalvae._queries.effects import adjusted, back_door
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query


def identify(query: Query) -> Identification | None:
    if not query.options.through:
        return None
    mediators = [query.other_column("through", name) for name in query.options.through]
    names, doors = query.names(mediators), query.doors
    cause, outcome = query.estimand.source.name, query.estimand.target.name
    known = [name for name in names if name in query.record.nodes]
    if any(cause in causes and not set(known).isdisjoint(effects) for causes, effects in query.record.barred):
        raise InputError(f"--through: by what you gave as known, {cause!r} cannot act on {joined(names)}. Drop it.")
    options = replace(query.options, through=(), after=(*query.options.after, *known))
    total = back_door.identify(replace(query, options=options))
    # Common causes of a mediator and the outcome need not come before the cause, but must not follow from it.
    causes = doors.graph.possible[:, query.nodes(mediators)].any(axis=1) | doors.graph.dag[:, doors.outcome]
    causes[[doors.cause, doors.outcome, *query.nodes(mediators)]] = False
    beside = query.columns(np.flatnonzero(causes & doors.usable)) if options.adjust is None else []
    both = causes & doors.graph.dag[:, query.nodes(mediators)].any(axis=1) & doors.on_the_way
    notes = list(total.notes)
    if tangled := [doors.graph.names[node] for node in np.flatnonzero(both)]:
        notes.append(
            f"{joined(tangled)} lies between {cause} and a mediator, which blurs the split. Add it to --through."
        )
    return replace(
        total,
        assumption=f"{total.assumption[:-1]}, and that no common cause of {joined(names)} and {outcome} is unmeasured.",
        estimator=partial(_estimate, total, mediators, beside),
        honours=("through", "before", "after", "adjust", "weights", "horizon"),
        notes=notes,
    )


def _estimate(
    total: Identification, mediators: list[int], beside: list[int], query: Query, identification: Identification
) -> Findings:
    findings, names = total.estimator(query, identification), joined(query.names(mediators))
    columns = [at for at in identification.adjustment_set if at not in mediators]
    direct = adjusted.fit(query, sorted({*columns, *beside, *mediators})).findings.total
    method = f"The direct effect also adjusts for {names} and their causes; the indirect effect is the difference."
    return replace(
        findings,
        parts={"direct": direct, "indirect": findings.total - direct},
        methods=[*findings.methods, method],
        fields=findings.fields | {"direct": query.estimand.amount(direct.value), "direct_range": None},
    )
