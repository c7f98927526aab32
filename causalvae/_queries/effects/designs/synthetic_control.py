"""One treated unit, or a few: each is compared with a weighted mean of the untreated that tracked it before."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalvae._errors import InputError, counted, joined
from causalvae._queries.effects.designs.charts import Chart, chart, line
from causalvae._queries.effects.designs.donor_weights import SyntheticControl, synthetic_control
from causalvae._queries.effects.designs.fitting import ACCEPTED, design_estimator, named_columns, outcome_name
from causalvae._queries.effects.designs.rollout import Rollout, without_gaps
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query

_MOST_GAPS = 0.2  # of a donor's periods; they are filled from its neighbours in time
_NAMED_DONORS, _DRAWN_PLACEBOS = 6, 40
_POOR_MATCH = 2.0  # times the placebos' gap before the start


def identification(query: Query, rollout: Rollout) -> Identification:
    treated = joined([rollout.clusters.spelled(at) for at in np.flatnonzero(np.isfinite(rollout.starts)).tolist()])
    assumption = (
        f"It assumes that without {query.estimand.source.name}, {rollout.clusters.name} {treated} would have kept to "
        "the mix of untreated ones that it tracked before."
    )
    if named_columns(query):
        raise InputError(
            "A synthetic control matches the outcome's own past, and adjusts for no column. Drop --adjust."
        )
    estimator = design_estimator(partial(_fit, rollout, treated), rollout.change)
    return Identification("synthetic control", assumption, estimator, accepts=(*ACCEPTED, "on", "horizon"))


def _fit(rollout: Rollout, who: str, query: Query, outcome: np.ndarray, weights: np.ndarray) -> Findings:
    means, treated = rollout.means(outcome, weights), np.isfinite(rollout.starts)
    periods = np.flatnonzero(~np.isnan(means[treated]).any(axis=0))
    starts = np.searchsorted(periods, rollout.starts[treated])
    if not (starts.min() > 0 and starts.max() < len(periods)):
        raise InputError(f"There are no periods, before and after the start, in which all of {who} can be compared.")
    complete = np.isnan(means[:, periods]).mean(axis=1) <= _MOST_GAPS
    donors = np.flatnonzero(np.isinf(rollout.starts) & complete)
    if len(donors) <= treated.sum():
        raise InputError(
            f"Too few untreated values of {rollout.clusters.name!r} are seen in the periods that {who} is."
        )
    paths = np.array([without_gaps(own) for own in means[donors]])[:, periods]
    found = synthetic_control(means[treated][:, periods], paths, starts)
    shares = {
        rollout.clusters.spelled(donors[at]): float(found.match.weights[at]) for at in np.argsort(-found.match.weights)
    }
    shares = {name: share for name, share in shares.items() if share > 0}
    notes = []
    if lost := int((np.isinf(rollout.starts) & ~complete).sum()):
        notes.append(f"Left out {counted(lost, 'untreated unit')} with too many gaps.")
    if found.harder > _POOR_MATCH:
        notes.append(
            f"No mix of the untreated tracks {who} well. The interval is {found.harder:.1f} times as wide for it."
        )
    as_large = sum(abs(own.effect) >= abs(found.match.effect) for own in found.placebos)
    after = np.arange(len(periods)) >= starts[:, None]
    return Findings(
        replace(Estimate.from_error(found.match.effect, found.error, found.freedom), bounds=found.interval),
        "synthetic control",
        rows=int(np.count_nonzero(weights * rollout.used)),
        baseline=float(means[treated][:, periods][after].mean()) - found.match.effect,
        scope=f"in {rollout.clusters.name} {who} from {rollout.periods.spelled(periods[starts.min()])} on",
        checks={
            "weights": joined([f"{name} {share:.2f}" for name, share in shares.items()], _NAMED_DONORS),
            "placebos": f"{as_large} of {len(found.placebos)} have a gap as large",
        },
        series={"charts": _charts(query, rollout, found, periods, starts.min()), "weights": shares},
        notes=notes,
        methods=[
            f"Weights on {counted(len(donors), 'untreated unit')} and on the earlier periods were chosen as in "
            "synthetic difference in differences (Arkhangelsky et al. 2021).",
            "The interval is from placebo estimates, in which untreated units stood for the treated.",
        ],
        fields={"adjusted_for": [f"earlier {query.estimand.target.name}", rollout.periods.name]},
    )


def _charts(query: Query, rollout: Rollout, found: SyntheticControl, periods: np.ndarray, start: int) -> list[Chart]:
    x, own, name = rollout.periods.places[periods], found.match, outcome_name(query)
    paths = [line("treated", x, own.actual, "treated"), line("comparison", x, own.synthetic, "synthetic control")]
    gaps = [
        line("placebo", x, other.actual - other.synthetic, "" if at else "placebos")
        for at, other in enumerate(found.placebos[:_DRAWN_PLACEBOS])
    ]
    gaps.append(line("treated", x, own.actual - own.synthetic, "treated"))
    axis, mark = rollout.periods.name, x[start].item()
    return [
        chart("The treated, beside the synthetic control.", axis, name, paths, mark),
        chart("The gap between them, beside those of untreated units.", axis, f"gap in {name}", gaps, mark, gaps=True),
    ]
