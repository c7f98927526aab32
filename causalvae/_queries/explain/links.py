"""Links that normal running was too quiet to show, and that a column far outside its range brings out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalvae._queries.explain.filling import Filled
from causalvae._queries.explain.normal import Law, threshold
from causalvae._scm.checks.baseline import design_effect
from causalvae._stats.regression import least_squares, with_constant

_FEWEST_ROWS = 4  # a line passes close to any three too easily


def shows_link(strength: float, rows: float, least: float) -> bool:
    """Whether a squared correlation in so many independent rows passes a normal score of `least`."""
    return bool((rows - 2) * -np.log1p(-np.clip(strength, 0, 0.999)) > least**2)


def with_link(law: Law, rows: Filled, causes: Sequence[int]) -> Law | None:
    """The law with the one of `causes` whose excess over its range the residual follows best, row by row, if any.

    Two faults may begin at the same moment, so the excess must explain more than a step at that moment does. A link
    that the normal rows missed moved its effect by less than its noise, which also says which end is the cause.
    """
    v, normal, found = law.mechanism.child, law.normal, []
    residual = rows.values[v] - law.predict(rows.values)[0][0]
    for cause in causes:
        seen = rows.seen[v] & rows.seen[cause]
        own, left = rows.values[cause, seen], residual[seen]
        if len(own) < _FEWEST_ROWS or not (excess := own - np.clip(own, *normal.ranges[cause])).any():
            continue
        line, step = (least_squares(with_constant(term[:, None]), left) for term in (excess, np.sign(excess)))
        if abs(slope := line.coefficients[1]) < law.noise:
            strength = 1 - line.residuals.var() / (step.residuals.var() + 1e-12)
            persistence = law.usual[0].persistence * (normal.baseline.persistence[cause] if normal.baseline else 0)
            found.append((strength, len(own) / design_effect(persistence, len(own)), cause, slope))
    strength, worth, cause, slope = max(found, default=(0, 0, 0, 0))
    return replace(law, link=(cause, slope)) if shows_link(strength, worth, threshold(len(found))) else None
