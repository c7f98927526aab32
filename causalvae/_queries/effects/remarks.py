"""What is said about an effect: the warnings that its checks give, and a paragraph of methods true of its run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from causalvae._errors import counted, joined
from causalvae._queries.effects.effect import Effect, Estimate, spelled
from causalvae._scm.record import Record

UNBALANCED = 0.1  # the usual limit of a standardised difference (Austin 2009)
_MUCH_TRIMMED = 0.01  # of the rows
_LITTLE_LEFT = 0.05  # of a numeric cause's variance
_FEW_UNITS = 20


@dataclass(frozen=True)
class Run:
    """What an estimate on rows did, beyond what its `Effect` holds."""

    chosen: bool  # the user named the columns to adjust for
    folds: int  # 0 if nothing was adjusted for
    trees: bool
    filled: int  # rows with a gap in a column that was adjusted for
    fillings: int
    unusable: int  # rows that lack the cause or the outcome
    units: int | None  # subjects or blocks of time
    screened: list[str]  # adjusted for on the evidence of the rows, beyond the graph's choice
    within: bool  # each subject is compared with itself
    corrected: bool  # by the model, for hidden causes or noisy readings


def _outside(estimate: Estimate, other: Estimate) -> bool:
    """Whether one estimate lies outside the other's interval."""

    def by_level(figure: Any) -> list[Any]:
        return list(figure.values()) if isinstance(figure, dict) else [figure]

    if estimate.total is None or other.interval is None:
        return False
    pairs = zip(by_level(estimate.total), by_level(other.interval), strict=True)
    return any(not low - 1e-12 <= total <= high + 1e-12 for total, (low, high) in pairs)


def notes(effect: Effect, run: Run) -> Iterator[str]:
    crude, model, robust = (effect.estimates[name] for name in ("crude", "model", "robust"))
    stage, overlap = effect.first_stage, effect.overlap
    if stage and stage.weak:
        yield (
            f"{stage.instrument} is a weak instrument: the first stage's F is {stage.f:.1f}, under 10. The estimate "
            "leans towards the confounded one, so read the interval."
        )
    if overlap and overlap.trimmed > _MUCH_TRIMMED * crude.rows:
        yield (
            f"Overlap is poor: {overlap.trimmed:,} rows were trimmed, since rows like them are almost never in the "
            "other arm. This is the effect in the rest." + " --on treated may need fewer." * (effect.on == "all")
        )
    if overlap and overlap.variance_left < _LITTLE_LEFT and effect.estimator == "partialling out":
        yield f"Overlap is poor: the columns adjusted for explain {1 - overlap.variance_left:.1%} of {effect.cause}."
    # Three standard errors of a difference between arms that were drawn at random.
    chance = 3 * sum(1 / rows for rows in overlap.effective_rows) ** 0.5 if overlap and overlap.effective_rows else 0
    limit = max(UNBALANCED, chance, 3 / robust.rows**0.5)
    if uneven := [line.column for line in effect.balance if abs(line.after) > limit]:
        yield f"Balance is poor in {joined(uneven)}, so the estimate leans on the model of the outcome there."
    if _outside(crude, robust):
        yield (
            "The crude and the robust estimates disagree, as they should where there is confounding."
            + " The answer rests on the adjustment." * (not stage)
        )
    if _outside(model, robust) and _outside(robust, model) and not run.corrected:
        reasons = [
            *["is for all rows, not the treated"] * (effect.on == "treated"),
            *["has no weights"] * (effect.weights is not None),
            *["trims no rows"] * bool(overlap and overlap.trimmed > _MUCH_TRIMMED * crude.rows),
            *["uses no instrument"] * bool(stage),
            *["follows the graph, not --adjust"] * run.chosen,
        ]
        why = (
            f"The model's {joined(reasons)}." if reasons else "Prefer the robust one, which assumes less of the shapes."
        )
        yield f"The model's and the robust estimates disagree. {why}"
    if run.filled:
        yield (
            f"Gaps in the columns adjusted for were drawn from the model, in {counted(run.filled, 'row')}. That is "
            "right if the model is, and if a cell's own value is not why it is missing."
        )
    if run.unusable:
        yield (
            f"{effect.cause} or {effect.outcome} is missing in {counted(run.unusable, 'row')}. Rows like them in the "
            "columns adjusted for stand in for them."
        )
    if run.units is not None and run.units < _FEW_UNITS:
        yield f"The interval rests on only {run.units} subjects or blocks of time, so its own width is uncertain."


def methods(effect: Effect, record: Record, run: Run | None = None) -> str:
    """For an answer from the saved result alone, `run` is None."""
    lead = f"We estimated the effect of {effect.cause} on {effect.outcome} with causalvae {version('causalvae')}"
    if effect.estimator == "graph":
        zero = "It has no path from the one to the other, so the effect is zero if it holds."
        return f"{lead}. {graph_sentence(record)} {zero}"
    sentences = _on_rows(effect, record, run) if run else _on_moments(effect, record)
    return " ".join([f"{lead}{next(sentences)}.", *sentences])


def graph_sentence(record: Record) -> str:
    settings = record.settings
    if record.verdict:
        return "The causal graph was specified in advance" + (
            ", and the data contradict it." if record.verdict.contradicted else "."
        )
    known = any(settings.get(option) for option in ("knowledge", "forbid", "require"))
    return (
        f"The causal graph was learned from {record.rows:,} rows by {settings.get('method', 'dag-gnn')}"
        f"{', under constraints from prior knowledge' * known}."
    )


def _adjustment(effect: Effect, record: Record, chosen: bool) -> str:
    names = joined(effect.adjusted_for, most=40)
    if chosen:
        return f"We adjusted for {names}, by our own choice." if names else "We chose to adjust for nothing."
    if not names:
        return f"{graph_sentence(record)} It called for no adjustment."
    rule = "the causes of the treatment or of the outcome that do not descend from the treatment (double selection)"
    rule = "the measured causes of the instrument, the treatment or the outcome" if effect.first_stage else rule
    return f"{graph_sentence(record)} From it we took {rule}, and adjusted for {names}."


def _on_moments(effect: Effect, record: Record) -> Iterator[str]:
    if effect.estimator == "model":
        yield ", by simulating the intervention in a fitted structural causal model"
        yield graph_sentence(record)
    else:
        yield ", by an additive spline regression, checked for bias against a fitted structural causal model"
        yield _adjustment(effect, record, chosen=False)
    yield from _assumptions(effect)


def _on_rows(effect: Effect, record: Record, run: Run) -> Iterator[str]:
    stage, overlap = effect.first_stage, effect.overlap
    how = {
        "aipw": "augmented inverse probability weighting",
        "partialling out": "partialling out" + " a spline of the treatment" * isinstance(effect.from_, float),
        "instrument": f"a partially linear model with {stage and stage.instrument} as the instrument",
    }[effect.estimator]
    if not run.folds and not stage:
        how = "the difference of means" if effect.estimator == "aipw" else "least squares"
    yield f", from {effect.estimates['robust'].rows:,} rows, by {how}"
    if effect.on == "treated":
        yield f"The estimand is the average effect in the rows where {effect.cause} is {spelled(effect.to)}."
    if run.screened:
        own = [name for name in effect.adjusted_for if name not in run.screened]
        yield _adjustment(replace(effect, adjusted_for=own), record, run.chosen)
        yield (
            f"We also adjusted for {joined(run.screened, most=40)}, which the graph puts after neither, and "
            "which a screening of the rows linked with the outcome."
        )
    else:
        yield _adjustment(effect, record, run.chosen)
    if run.folds:
        yield (
            f"The {'instrument, the ' * bool(stage)}treatment and the outcome were each modelled by penalised splines "
            f"with pairwise interactions{', with boosted trees where these left a pattern' * run.trees}, cross-fitted "
            f"over {run.folds} folds (Chernozhukov et al. 2018)."
        )
    if effect.weights is not None:
        yield f"Rows were weighted by {effect.weights}."
    if overlap and overlap.trimmed:
        yield f"We trimmed {counted(overlap.trimmed, 'row')} whose chance of an arm was under 2% of that arm's share."
    if run.filled:
        yield (
            f"Missing covariates in {counted(run.filled, 'row')} were imputed {run.fillings} times, and the estimates "
            "combined by Rubin's rules."
        )
    if run.unusable:
        yield (
            f"The treatment or the outcome was missing in {counted(run.unusable, 'row')}, and the others were weighted "
            "by their inverse chance of being complete."
        )
    if run.within:
        yield "Each subject was compared with itself, which removes whatever is constant within a subject."
    if record.in_time:
        yield "The estimand is the effect within one step of time."
    by_subject = record.timeline and record.timeline.subject and (not record.in_time or record.timeline.subjects >= 10)
    units = "subjects" if by_subject else "blocks of time"
    clustered = f", clustered in {run.units:,} {units}" if run.units else ""
    yield f"The 90% interval is from the influence function{clustered}."
    if stage:
        yield f"The first stage's F was {stage.f:,.1f}; the interval is Anderson and Rubin's where that is bounded."
    if effect.by is not None:
        yield f"Subgroups of {effect.by} share these models."
    if run.corrected:
        yield "A fitted structural model corrected for hidden causes or noisy readings, and the interval was widened."
    if effect.sensitivity:
        yield f"The robustness value (Cinelli and Hazlett 2020) is {effect.sensitivity.robustness_value:.1%}."
    yield from _assumptions(effect)


def _assumptions(effect: Effect) -> Iterator[str]:
    if effect.total is None:
        yield "Graphs that fit equally well give different effects, so we report their range."
    if stage := effect.first_stage:
        yield (
            f"The estimate is for the rows that {stage.instrument} moves. It assumes that {stage.instrument} is "
            f"unconfounded, moves no row the other way, and acts on {effect.outcome} only through {effect.cause}."
        )
    else:
        yield f"The estimate assumes no unmeasured confounder{' beyond those modelled' * bool(effect.hidden)}."
