"""Direct and indirect effects: the total, less the effect with the mediators held where each row has them."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalvae._errors import InputError, joined
from causalvae._queries.effects import back_door, estimation
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query, is_barred
from causalvae._stats.bases import regressors
from causalvae._stats.regression import least_squares, with_constant

_LEAST_RELIABILITY = 0.25


def identify(query: Query) -> Identification | None:
    if not query.options.through:
        return None
    mediators = [
        at
        for name in query.options.through
        for at in query.required_rows.mediators(str(name)) or [query.other_column("through", name)]
    ]
    names, criteria = query.names(mediators), query.criteria
    cause, outcome = query.estimand.source.name, query.estimand.target.name
    known = [name for name in names if name in query.record.nodes]
    if any(is_barred(query.record, cause, name) for name in known):
        raise InputError(f"--through: by what you gave as known, {cause!r} cannot act on {joined(names)}. Drop it.")
    nodes = [criteria.graph.position[name] for name in known]
    if criteria.outcome in nodes:
        raise InputError(f"--through names the block that holds {outcome!r}. Name another mediator.")
    options = replace(query.options, through=(), after=(*query.options.after, *known))
    total = back_door.identify(replace(query, options=options))
    # Common causes of a mediator and the outcome need not come before the cause, but must not follow from it.
    causes = criteria.graph.possible[:, nodes].any(axis=1) | criteria.graph.dag[:, criteria.outcome]
    causes[[criteria.cause, criteria.outcome, *nodes]] = False
    beside = query.columns(np.flatnonzero(causes & criteria.usable)) if options.adjust is None else []
    both = causes & criteria.graph.dag[:, nodes].any(axis=1) & criteria.causal_nodes
    notes = list(total.notes)
    if tangled := [criteria.graph.names[node] for node in np.flatnonzero(both)]:
        notes.append(
            f"{joined(tangled)} lies between {cause} and a mediator, which blurs the split. Add it to --through."
        )
    return replace(
        total,
        assumption=f"{total.assumption[:-1]}, and that no common cause of {joined(names)} and {outcome} is unmeasured.",
        estimator=partial(_estimate, total, mediators, beside),
        accepts=("through", "before", "after", "adjust", "weights", "horizon"),
        notes=notes,
    )


def _estimate(
    total: Identification, mediators: list[int], beside: list[int], query: Query, identification: Identification
) -> Findings:
    findings, names = total.estimator(query, identification), joined(query.names(mediators))
    columns = [at for at in identification.adjustment_set if at not in mediators]
    direct = estimation.fit(query, sorted({*columns, *beside, *mediators})).findings.total
    method = f"The direct effect also adjusts for {names} and their causes; the indirect effect is the difference."
    indirect, rivals, notes = findings.total - direct, [], []
    if (reliability := _reliability(query, mediators)) < 1:
        whole = indirect.mapped(lambda part: part / reliability)
        rivals = [replace(findings, parts={"direct": findings.total - whole, "indirect": whole})]
        notes = [f"Noise in the code of {names} hides some of the indirect effect. The intervals allow for that."]
    return replace(
        findings,
        parts={"direct": direct, "indirect": indirect},
        rivals=[*findings.rivals, *rivals],
        notes=[*findings.notes, *notes],
        methods=[*findings.methods, method],
        fields=findings.fields | {"direct": query.estimand.amount(direct.value), "direct_range": None},
    )


def _reliability(query: Query, mediators: list[int]) -> float:
    """The least share of a mediating code's variance, given the cause, that is no noise."""
    rows, shares = query.required_rows, [1.0]
    design = regressors(rows.cells[query.estimand.cause][:, None], [len(query.estimand.source.levels)])
    for at in mediators:
        noise, seen = query.record.reading_noise.get(rows.columns[at].block or ""), ~np.isnan(rows.cells[at])
        if noise:
            left = least_squares(with_constant(design[seen]), rows.cells[at][seen]).residuals.var()
            shares.append(max(1 - noise * rows.cells[at][seen].var() / left, _LEAST_RELIABILITY))
    return min(shares)
