"""From a question and the user's rows to an `Effect`. The graph says what to adjust for, and the rows say how much."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from causalvae._errors import InputError, counted, joined, listed
from causalvae._queries import diagnostics, estimate, remarks
from causalvae._queries.effect import Effect, Estimate, FirstStage, spelled
from causalvae._queries.estimate import amount, span
from causalvae._queries.experiment import Experiment, Question, Response
from causalvae._queries.robust import Arms, Dose, Estimator, Figure, Instrumented, Study, pooled, reach
from causalvae._queries.study import UserRows
from causalvae._queries.values import model_of
from causalvae._scm.record import Record

_FEWEST = 5  # rows in an arm, and units in all: fewer give no standard error to speak of
_LEAST_KEPT = 0.25  # of an arm; with less, the rows left are only those near a boundary between the arms
_LEAST_LEFT = 1e-3  # of a numeric cause's variance
_READING = ("sep", "decimal", "encoding", "skip_rows", "sheet")
_SHORT = 20  # steps of a subject; the bias of a lag's slope is about one over that number (Nickell 1981)
WEAK = 10  # a first stage's F (Staiger and Stock 1997)


@dataclass(frozen=True)
class Options:
    """Each is the flag of the same name."""

    on: str = "all"
    by: str | None = None
    weights: str | None = None
    adjust: Sequence[str] | None = None
    instrument: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)

    def check(self, has_data: bool) -> None:
        for name in self.reading.keys() - set(_READING):
            raise TypeError(f"effect() got an unexpected keyword argument {name!r}")
        if self.on not in ("all", "treated"):
            raise InputError(f"--on takes 'all' or 'treated', not {self.on!r}.")
        given = {**vars(self), **self.reading, "on": None if self.on == "all" else self.on, "reading": None}
        if not has_data and (flags := [name for name, value in given.items() if value is not None]):
            raise InputError(f"--{flags[0].replace('_', '-')} needs the rows. Add --data with the table, or drop it.")
        if self.instrument is not None and self.on == "treated":
            raise InputError("An instrument gives the effect on the rows that it moves. Drop --on, or --instrument.")


@dataclass(frozen=True, eq=False)
class Fitted:
    """One adjustment set's answers, pooled over the fillings of its gaps."""

    held: list[int]
    estimator: Estimator  # of the last filling
    total: Response
    curve: Response | None
    groups: dict[str, Response]


def answer(
    record: Record,
    cause: Any,
    outcome: Any,
    from_: Any,
    to: Any,
    data: Any,
    options: Options,
    horizon: int | None = None,
) -> Effect:
    options.check(has_data=data is not None)
    if data is not None and record.in_time:
        if horizon:
            raise InputError("With --data the effect is that within one step. Drop --data, or --horizon.")
        horizon = 0
    model = estimate.estimate_effect(record, cause, outcome, from_, to, horizon)
    if data is None:
        return model
    rows = UserRows(record, data, dict.fromkeys(_READING) | dict(options.reading), options.weights)
    return Analysis(record, estimate.question_of(record, cause, outcome, from_, to), rows, options, model).run()


class Analysis:
    """Nodes go by their positions in the graph, and columns by theirs in `rows`."""

    def __init__(self, record: Record, question: Question, rows: UserRows, options: Options, model: Effect) -> None:
        self._record, self._rows, self._options, self._model = record, rows, options, model
        self._ends = question.cause, question.outcome
        self._source, self._target = (rows.columns[at] for at in self._ends)
        self._by, self._instrument = (self._other(flag, getattr(options, flag)) for flag in ("by", "instrument"))
        rows.check([*self._ends, *(at for at in (self._by, self._instrument) if at is not None)])
        if options.on == "treated" and not self._source.levels:
            raise InputError(
                f"--on treated needs a cause with arms, and {self._source.name!r} is a number. Drop --on, or learn "
                "again with --categorical."
            )
        if self._instrument is not None and len(self._source.levels) > 2:
            raise InputError(
                f"--instrument needs a numeric or yes/no cause, and {self._source.name!r} has more levels. Merge them."
            )
        self._within = all(
            rows.changes_within_subjects(at) for at in (question.cause, self._instrument) if at is not None
        )
        if options.on == "treated" and self._within:
            raise InputError(
                f"{self._source.name!r} changes within subjects, so each is compared with itself, and the effect is "
                "on those in whom it changes. Drop --on."
            )
        # The change of the cause that the answer is for, in the units of its residual.
        self._step = 1.0 if model.from_ is None else float(np.diff(question.settings)[0])
        self._step = self._step if self._instrument is not None or not self._source.levels else 1.0
        self._question = question if self._source.levels else self._with_curve(question)
        self._experiment = Experiment(self._question, record, model_of(record))
        self._doors, self._notes = self._experiment.doors, list[str]()
        self._groups = {} if self._by is None else rows.groups(self._by)

    def _other(self, flag: str, name: str | None) -> int | None:
        at = None if name is None else self._rows.position(str(name), f"--{flag}")
        if at in self._ends:
            raise InputError(f"--{flag} names {name!r}, which is the cause or the outcome. Name another column.")
        return at

    def _with_curve(self, question: Question) -> Question:
        """At these rows' own usual values, and at the two that were asked for."""
        cells = self._rows.cells[question.cause][self._rows.used]
        usual = np.nanquantile(cells, (np.arange(10) + 0.5) / 10)
        usual = usual if np.ptp(usual) else np.array([np.nanmin(cells), np.nanmax(cells)])
        if not np.ptp(usual):
            raise InputError(f"{self._source.name!r} is {usual[0]:g} in every row, so these rows show no effect of it.")
        if self._model.from_ is None:
            centred = usual - usual.mean()
            return replace(question, settings=usual, weights=centred / (centred @ centred))
        settings = np.union1d(usual, question.settings)
        return replace(question, settings=settings, weights=question.weights @ (settings == question.settings[:, None]))

    def _node(self, at: int | None) -> int | None:
        known = at is not None and at < len(self._record.model_columns)
        return self._record.graph.position[self._rows.columns[at or 0].node] if known else None

    def _nodes(self, columns: Sequence[int]) -> list[int]:
        return sorted({node for at in columns if (node := self._node(at)) is not None})

    def _columns(self, nodes: Sequence[int]) -> list[int]:
        names = {self._record.graph.names[node] for node in nodes}
        columns = enumerate(self._record.model_columns)
        return [at for at, column in columns if column.node in names and at not in self._levels]

    @property
    def _levels(self) -> list[int]:
        """The columns of subjects' levels. They are made from the outcome, so comparing within stands in for them."""
        given = self._record.timeline.given if self._record.timeline else ()
        return [len(self._record.columns) + at for at, own in enumerate(given) if own.kind == "level"]

    def _sets(self) -> list[list[int] | None]:
        """The columns to adjust for in each graph that fits as well; None where the cause has no effect."""
        experiment, options, doors = self._experiment, self._options, self._doors
        sets: list[list[int] | None]
        if options.adjust is not None:
            patterns = [options.adjust] if isinstance(options.adjust, str) else list(map(str, options.adjust))
            chosen = self._rows.positions(patterns, "--adjust")
            roles = {*self._ends, self._instrument}
            if named := [
                self._rows.columns[at].name for at in chosen if at in roles and self._rows.columns[at].name in patterns
            ]:
                raise InputError(f"--adjust names {listed(named)}, which is part of the question. Leave it out.")
            sets = [[at for at in chosen if at not in roles]]
        elif self._instrument is not None:
            sets = [self._columns(doors.beside_instrument(self._node(self._instrument)))]
        else:
            others = experiment.other_sets(experiment.graph)
            own = None if others and not experiment.graph.reaches(*experiment.ends) else self._own_set()
            sets = [None if nodes is None else self._columns(self._unweighted(nodes)) for nodes in (own, *others)]
        if options.adjust is None and doors.after_the_cause(self._nodes([] if self._by is None else [self._by])):
            raise InputError(
                f"--by: in the graph, {self._options.by!r} follows from {self._source.name!r} or "
                f"{self._target.name!r}, so its groups differ by the effect itself. Name a column that comes before "
                "them, or overrule the graph with --adjust."
            )
        always = {self._by, self._rows.domain} - {None, self._instrument}
        distinct = dict.fromkeys(None if own is None else tuple(sorted({*own, *always})) for own in sets)  # type: ignore[type-var]
        return [None if own is None else list(own) for own in distinct]  # type: ignore[arg-type]

    def _own_set(self) -> list[int]:
        return self._doors.adjustment_set() if self._record.timeline else self._experiment.held

    def _leave_out_rows_with_no_past(self, held: list[int]) -> None:
        rows = self._rows
        past = [at for at in held if rows.columns[at].lag]
        if (lacking := rows.gaps_in(past)).any():
            rows.used = rows.used & ~lacking
            self._notes.append(f"Left out {counted(lacking.sum(), 'row')} whose earlier steps are not in the table.")
        if past and self._within and rows.subjects is not None and rows.used.sum() < _SHORT * (rows.subjects.max() + 1):
            self._notes.append(
                "Each subject has few steps, and comparing within it biases the adjustment for earlier ones. The "
                "model's estimate allows for that, and this one does not."
            )

    def _unweighted(self, nodes: list[int]) -> list[int]:
        """Weights describe the sample and cause nothing. In the graph they can only stand in for their neighbours."""
        graph = self._record.graph
        weights = graph.position.get(self._options.weights or "")
        if weights not in nodes or weights is None:
            return nodes
        neighbours = np.flatnonzero((graph.dag[weights] | graph.dag[:, weights]) & self._doors.usable).tolist()
        return sorted({*nodes, *neighbours} - {weights})

    def _leave_out_unlike_domains(self) -> None:
        record, rows = self._record, self._rows
        if rows.domain is None:
            return
        after = {record.graph.names[node] for node in np.flatnonzero(self._doors.on_the_way)}
        ends = {self._source.node, self._target.node}
        unlike = {domain for domain, node in record.intervened if node in after}
        unlike |= {s.domain for s in record.shifts if s.node in ends and s.kind == "reading" and not s.ambiguous}
        present = [record.domains[int(code)] for code in np.unique(rows.cells[rows.domain][rows.used])]
        left_out = [domain for domain in present if domain in unlike] if set(present) - unlike else []
        rows.used = rows.used & ~np.isin(rows.cells[rows.domain], [record.domains.index(own) for own in left_out])
        self._notes.append(f"This is the average effect over {joined([d for d in present if d not in left_out])}.")
        if left_out:
            self._notes.append(
                f"Left out {joined(left_out)}, where an experiment cut the paths, or the cause or the outcome is read "
                "differently."
            )

    def _lacking(self, usable: np.ndarray) -> str | None:
        """Why these rows, which show the outcome, give no estimate."""
        source, cells = self._source, self._rows.cells[self._ends[0]]
        for setting in self._question.settings if source.levels else ():
            if (count := int((usable & (cells == setting)).sum())) < _FEWEST:
                arm = f"the arm where {source.name} is {source.levels[int(setting)]}"
                return f"{arm} has only {counted(count, 'row')}" if count else f"{arm} is empty"
        usable = usable & ~np.isnan(cells)
        if usable.sum() < 2 * _FEWEST:
            return f"only {counted(usable.sum(), 'row')} can be used"
        if (units := len(np.unique(self._rows.units[usable]))) < _FEWEST:
            return f"the rows come from only {units} subjects or blocks of time"
        for at in (self._ends[0], self._instrument):
            if at is not None and len(np.unique((own := self._rows.cells[at][usable])[~np.isnan(own)])) < 2:
                return f"{self._rows.columns[at].name} does not vary"
        return None

    def _estimator(self, study: Study, instrumented: bool) -> Estimator:
        if instrumented and self._instrument is not None:
            return Instrumented(study, self._rows.lines(self._instrument), self._step)
        if self._source.levels and study.subjects is not None:
            settings, arms = self._question.settings, np.array([0.0, 1.0])
            treated = np.where(np.isin(study.cause, settings), study.cause == settings[1], np.nan)
            return Dose(replace(study, cause=treated), arms, self._question.weights)
        if self._source.levels:
            return Arms(study, self._question.settings, self._options.on == "treated")
        return Dose(study, self._question.settings, None if self._model.from_ is None else self._question.weights)

    def _fit(self, held: list[int], groups: dict[str, np.ndarray], crude: bool = False) -> Fitted:
        totals, curves, by_group = [], [], {name: list[Response]() for name in groups}
        for study in self._rows.studies(*self._ends, held, self._within and not crude):
            estimator = self._estimator(study, instrumented=not crude)
            self._check_overlap(estimator, held)
            totals.append(estimator.total(self._rows.used))
            curves.append(estimator.curve(self._rows.used))
            for name, among in groups.items():
                if not self._lacking(among & estimator.usable & estimator.kept):
                    by_group[name].append(estimator.total(among))
        contrast, curve = estimator.contrast, [own for own in curves if own]
        found = {name: pooled(own, contrast) for name, own in by_group.items() if len(own) == len(totals)}
        mean_curve = pooled(curve, self._question.weights) if curve else None
        return Fitted(held, estimator, pooled(totals, contrast), mean_curve, found)

    def _check_overlap(self, estimator: Estimator, held: list[int]) -> None:
        if isinstance(estimator, Arms):
            kept = (estimator.arms & estimator.kept).sum(axis=1)
            shares = (kept / estimator.arms.sum(axis=1))[self._options.on == "treated" :]
            enough = kept.min() >= _FEWEST and shares.max() >= _LEAST_KEPT
        else:
            enough = diagnostics.overlap(estimator).variance_left > _LEAST_LEFT
        if not enough:
            lines = diagnostics.balance(estimator, self._rows, held, None)
            worst = f", above all {max(lines, key=lambda line: abs(line.before)).column}," if lines else ""
            raise InputError(
                f"There is no overlap: the columns adjusted for{worst} all but determine {self._source.name!r}, so no "
                "rows are alike in them and differ in it. If such a column does not act on the outcome, leave it out "
                "by naming the others with --adjust. Otherwise these rows cannot show the effect."
            )

    def run(self) -> Effect:
        rows, options, experiment, model = self._rows, self._options, self._experiment, self._model
        overruled = options.adjust is not None or self._instrument is not None
        if experiment.is_zero and not overruled:
            advice = "The rows were not used. To estimate it all the same, say what to adjust for with --adjust."
            return replace(model, notes=[*model.notes, advice])
        self._leave_out_unlike_domains()
        sets = self._sets()
        needed = sorted({at for held in sets for at in held or ()})
        rows.check(needed)
        self._leave_out_rows_with_no_past(needed)
        shown = rows.used & ~np.isnan(rows.cells[self._ends[1]])
        if reason := self._lacking(shown):
            raise InputError(f"There is no estimate from the rows that show {self._target.name!r}: {reason}.")
        main_set, *other_sets = [held for held in sets if held is not None] or [[]]
        main = self._fit(main_set, self._groups)
        estimator, nodes = main.estimator, self._nodes(main.held + self._levels)
        figures = [estimator.figure(fit.total) for fit in (main, *(self._fit(held, {}) for held in other_sets))]
        adjusted, untold = figures[0], not overruled and self._doors.untold(nodes)
        if correction := None if overruled else experiment.correction(nodes):
            main = self._corrected(main, correction)
            figures = [estimator.figure(main.total), *figures[0 if untold else 1 :]]
        figures += [Figure(*np.zeros((4, len(adjusted.size))))] * bool(None in sets or untold)
        sizes, settled = np.array([figure.size for figure in figures]), len(figures) == 1
        total = amount(sizes[0], self._target) if settled else None
        interval = span(np.array([end for figure in figures for end in (figure.low, figure.high)]), self._target)
        direct = all(len(path) == 2 for path in model.paths)
        crude, count = self._fit([], {}, crude=True), int((estimator.usable & estimator.kept).sum())
        effect = replace(
            model,
            total=total,
            total_range=None if settled else span(sizes, self._target),
            total_interval=interval,
            direct=total if direct else model.direct,
            direct_range=(None if settled else span(sizes, self._target)) if direct else model.direct_range,
            adjusted_for=list(dict.fromkeys(rows.columns[at].node for at in main.held))
            + ["each subject's level"] * self._within,
            estimator=estimator.name,
            hidden=[experiment.graph.names[node] for node in self._doors.confounders(nodes) if correction],
            on=options.on,
            weights=options.weights,
            estimates={
                "crude": self._estimate(crude.estimator.figure(crude.total), int(crude.estimator.usable.sum())),
                "model": Estimate(model.total, model.total_interval, self._record.rows),
                "robust": self._estimate(adjusted, count),
            },
            overlap=diagnostics.overlap(estimator),
            balance=diagnostics.balance(estimator, rows, main.held, self._instrument),
            **self._curve(main.curve if settled else None),
            **self._subgroups(main),
            **self._doubts(main, adjusted),
        )
        run = remarks.Run(
            chosen=options.adjust is not None,
            folds=rows.folds if len(estimator.study.inputs) else 0,
            trees=estimator.predict.used_trees,
            filled=int(rows.gaps_in(main.held).sum()),
            fillings=rows.fillings,
            unusable=int((rows.used & np.isnan(rows.cells[self._ends[0]] + rows.cells[self._ends[1]])).sum()),
            units=len(np.unique(rows.units[rows.used])) if rows.units.max() + 1 < len(rows.units) else None,
            within=self._within,
            corrected=bool(correction),
        )
        notes = [*rows.notes, *self._graph_notes(main, effect, len(sets) > 1), *remarks.notes(effect, run)]
        notes += self._notes
        return replace(effect, notes=list(dict.fromkeys(notes)), methods=remarks.methods(effect, self._record, run))

    def _corrected(self, fit: Fitted, correction: Response) -> Fitted:
        total = correction
        if len(fit.total.mean) != len(correction.mean):
            size, error = correction.contrast(self._question.weights)
            total = Response(size[None], error[:, None, None] ** 2)
        groups = {name: own + total for name, own in fit.groups.items()}
        return replace(fit, total=fit.total + total, curve=fit.curve and fit.curve + correction, groups=groups)

    def _estimate(self, figure: Figure, rows: int) -> Estimate:
        ends = np.array([figure.low, figure.high])
        return Estimate(amount(figure.size, self._target), span(ends, self._target), rows)

    def _curve(self, curve: Response | None) -> dict[str, Any]:
        if curve is None:
            return {"curve": [], "curve_interval": [], "risk_ratio": None, "risk_ratio_interval": None}
        if self._model.from_ is None:
            self._notes += estimate.bend_notes(self._question, curve)
        ratio = estimate.ratio_interval(curve, self._question.weights) if len(self._target.levels) == 2 else None
        return estimate.curve_of(self._question, curve, reach(curve)) | {
            "risk_ratio": ratio and ratio[0],
            "risk_ratio_interval": ratio and ratio[1],
        }

    def _subgroups(self, fit: Fitted) -> dict[str, Any]:
        if self._by is None:
            return {}
        by, usable = self._rows.columns[self._by].name, fit.estimator.usable & fit.estimator.kept
        figures, groups = {name: fit.estimator.figure(own) for name, own in fit.groups.items()}, {}
        for name, among in self._groups.items():
            count = int((among & usable).sum())
            groups[name] = self._estimate(figures[name], count) if name in figures else Estimate(None, None, count)
            if name not in figures:
                reason = self._lacking(among & usable) or "too few of its rows overlap"
                self._notes.append(f"No estimate where {by} is {name}: {reason if count else 'the subgroup is empty'}.")
        if not figures:
            raise InputError(f"--by: no subgroup can be used. {self._notes[-1]} Name a column with larger groups.")
        sizes, precisions = np.transpose([(f.size[-1], 1 / (f.error[-1] ** 2 + 1e-300)) for f in figures.values()])
        cochran = precisions @ (sizes - np.average(sizes, weights=precisions)) ** 2
        testable = len(figures) > 1 and len(self._target.levels) <= 2
        p = float(chdtrc(len(figures) - 1, cochran)) if testable else None
        return {"by": by, "subgroups": groups, "subgroups_p": p}

    def _doubts(self, fit: Fitted, figure: Figure) -> dict[str, Any]:
        if not isinstance(fit.estimator, Instrumented) or self._instrument is None:
            return {"sensitivity": diagnostics.sensitivity(fit.estimator, figure, self._step, self._rows, fit.held)}
        column, strength = self._rows.columns[self._instrument], fit.estimator.strength(fit.total)
        slope = None if len(column.levels) > 2 else float(fit.total.mean[1, 0])
        if strength * len(fit.estimator.instruments_left) <= reach(fit.total) ** 2:
            self._notes.append(
                f"These rows do not show that {column.name} moves {self._source.name} at all, so they rule out no "
                "effect, however large. The interval given is far too narrow."
            )
        return {"first_stage": FirstStage(column.name, strength, slope, strength < WEAK)}

    def _graph_notes(self, fit: Fitted, effect: Effect, is_open: bool) -> Iterator[str]:
        record, experiment, doors = self._record, self._experiment, self._doors
        nodes, names, instrument = (
            self._nodes(fit.held + self._levels),
            record.graph.names,
            self._node(self._instrument),
        )
        source, target, chosen = effect.cause, effect.outcome, self._options.adjust is not None
        if experiment.is_zero:
            yield f"The graph says that {source} has no effect on {target}. If it is right, this is no effect either."
        elif not effect.paths:
            yield (
                f"The graph has no path from {source} to {target}, which does not make the effect zero. This is an "
                f"effect only if {target} does not act on {source}."
            )
        if chosen and (after := [names[node] for node in doors.after_the_cause(nodes)]):
            yield (
                f"The graph calls this adjustment unsafe: {joined(after)} may follow from {source} or {target}. "
                "Adjusting for what follows hides a part of the effect, or makes a false one."
            )
        if instrument is not None and not doors.excludes(instrument, nodes):
            yield (
                f"The graph contradicts the instrument: it links {names[instrument]} with {target} other than through "
                f"{source}. Unless that link is the trace of a hidden cause of {source} and {target}, this is biased."
            )
        if instrument is not None and record.graph.must_reach(experiment.ends[0], instrument):
            yield f"The graph contradicts the instrument: it has {source} acting on {names[instrument]}."
        if self._instrument is None and chosen and not doors.closed_by(nodes) and not experiment.is_zero:
            lacking = [names[node] for node in doors.still_needed(nodes)]
            yield (
                "The graph calls this adjustment unsafe: it leaves a back door open"
                + (f" through {joined(lacking)}." if lacking else ".")
            )
        if self._instrument is None and not chosen:
            yield from estimate.unmeasured_notes(record, experiment, nodes)
            if is_open:
                yield estimate.open_note(record.graph, experiment.ends[0]) + (
                    " Or name what to adjust for, with --adjust. The checks are of the first graph with an effect."
                )
            yield from estimate.doubt_notes(record, {source, target}, effect.paths)
        if self._rows.subjects is not None and not self._within and self._instrument is None:
            yield f"{source} never changes within a subject, so whatever else sets subjects apart could account for this."
        if record.in_time:
            yield "This is the effect within the same step. Without --data, the model follows it over later steps too."
        if record.dependent_rows:
            yield estimate.DEPENDENT_ROWS
        cells = self._rows.cells[self._ends[0]]
        for setting in (effect.from_, effect.to):
            if isinstance(setting, float) and not np.nanmin(cells) <= setting <= np.nanmax(cells):
                yield f"{spelled(setting)} is outside the range of {source} in these rows, so this is an extrapolation."
