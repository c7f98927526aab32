"""The paragraph of methods, written from the identification and from what the estimator did."""

from importlib.metadata import version

from causalvae._data.constraints import has_knowledge
from causalvae._errors import joined
from causalvae._queries.effects.effect import ESTIMATORS, Effect
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query
from causalvae._scm.record import Record

_UNADJUSTED = {"aipw": "the difference of means", "partialling out": "least squares"}


def methods(query: Query, identification: Identification, findings: Findings, effect: Effect) -> str:
    lead = f"We estimated the effect of {effect.cause} on {effect.outcome} with causalvae {version('causalvae')}"
    if effect.estimator == "graph":
        return (
            f"{lead}. {_on_the_graph(query.record)} What was known left no path, so the effect is zero if that holds."
        )
    how = ESTIMATORS[effect.estimator]
    if not effect.adjusted_for and not query.options.also:
        how = _UNADJUSTED.get(effect.estimator, how)
    sentences = [f"{lead}, from {findings.rows:,} rows, by {how}."]
    if effect.scope:
        sentences.append(f"The estimand is the effect {effect.scope}.")
    if identification.rule:
        sentences += [_on_the_graph(query.record), _on_adjustment(identification, effect)]
    if identification.alternatives:
        sentences.append("Where a column's place was in doubt, the interval spans the plausible adjustment sets.")
    sentences += findings.methods
    if effect.sensitivity:
        sentences.append(
            f"The robustness value (Cinelli and Hazlett 2020) is {effect.sensitivity.robustness_value:.1%}."
        )
    if effect.total_interval is not None:
        sentences.append(f"Intervals are at the {effect.percent} level.")
    return " ".join([*sentences, effect.assumption.replace("It assumes", "The estimate assumes", 1)])


def _on_the_graph(record: Record) -> str:
    if record.verdict and record.verdict.contradicted:
        return "The causal graph was specified in advance, and the data contradict it."
    if record.graph_is_given:
        return "The causal graph was specified in advance."
    known = ", under constraints from prior knowledge" if has_knowledge(record.settings) else ""
    return (
        f"The causal graph was learned from {record.rows:,} rows by {record.settings.get('method', 'dag-gnn')}{known}."
    )


def _on_adjustment(identification: Identification, effect: Effect) -> str:
    """The column of the subgroups is in the models, but is no confounder for that."""
    names = [name for name in effect.adjusted_for if name != effect.by]
    if not names:
        return "We adjusted for no other column."
    return f"We adjusted for {identification.rule}: {joined(names, most=40)}."
