"""One question put to the user's rows: which columns and rows it uses, and what the graph says against that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from causalvae._errors import InputError, counted, joined, listed
from causalvae._queries.effects import diagnostics, estimate
from causalvae._queries.effects.effect import Effect, spelled
from causalvae._queries.effects.experiment import Experiment, Question
from causalvae._queries.effects.study import UserRows
from causalvae._queries.interventions import model_of
from causalvae._scm.record import Record

FEWEST = 5  # rows in an arm, and units in all: fewer give no standard error to speak of
READING = ("sep", "decimal", "encoding", "skip_rows", "sheet")
_SHORT = 20  # steps of a subject; the bias of a lag's slope is about one over that number (Nickell 1981)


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
        for name in self.reading.keys() - set(READING):
            raise TypeError(f"effect() got an unexpected keyword argument {name!r}")
        if self.on not in ("all", "treated"):
            raise InputError(f"--on takes 'all' or 'treated', not {self.on!r}.")
        given = {**vars(self), **self.reading, "on": None if self.on == "all" else self.on, "reading": None}
        if not has_data and (flags := [name for name, value in given.items() if value is not None]):
            raise InputError(f"--{flags[0].replace('_', '-')} needs the rows. Add --data with the table, or drop it.")
        if self.instrument is not None and self.on == "treated":
            raise InputError("An instrument gives the effect on the rows that it moves. Drop --on, or --instrument.")


class Plan:
    """Nodes go by their positions in the graph, and columns by theirs in `rows`."""

    def __init__(self, record: Record, question: Question, rows: UserRows, options: Options, model: Effect) -> None:
        self.record, self.rows, self.options, self.model = record, rows, options, model
        self.ends = question.cause, question.outcome
        self.source, self.target = (rows.columns[at] for at in self.ends)
        self.by, self.instrument = (self._other(flag, getattr(options, flag)) for flag in ("by", "instrument"))
        rows.check([*self.ends, *(at for at in (self.by, self.instrument) if at is not None)])
        if not np.ptp(question.settings):
            raise InputError(f"--from and --to are both {spelled(model.to)}. Give two different values.")
        if options.on == "treated" and not self.source.levels:
            raise InputError(
                f"--on treated needs a cause with arms, and {self.source.name!r} is a number. Drop --on, or learn "
                "again with --categorical."
            )
        if self.instrument is not None and len(self.source.levels) > 2:
            raise InputError(
                f"--instrument needs a numeric or yes/no cause, and {self.source.name!r} has more levels. Merge them."
            )
        self.within = all(
            rows.changes_within_subjects(at) for at in (question.cause, self.instrument) if at is not None
        )
        if options.on == "treated" and self.within:
            raise InputError(
                f"{self.source.name!r} changes within subjects, so each is compared with itself, and the effect is "
                "on those in whom it changes. Drop --on."
            )
        # The change of the cause that the answer is for, in the units of its residual.
        self.step = 1.0 if model.from_ is None else float(np.diff(question.settings)[0])
        self.step = self.step if self.instrument is not None or not self.source.levels else 1.0
        self.question = question if self.source.levels else self._with_curve(question)
        self.experiment = Experiment(self.question, record, model_of(record))
        self.doors, self.notes = self.experiment.doors, list[str]()
        self.screened: list[str] = []  # adjusted for, though the graph does not ask it
        self.groups = {} if self.by is None else rows.groups(self.by)

    def _other(self, flag: str, name: str | None) -> int | None:
        at = None if name is None else self.rows.position(str(name), f"--{flag}")
        if at in self.ends:
            raise InputError(f"--{flag} names {name!r}, which is the cause or the outcome. Name another column.")
        return at

    def _with_curve(self, question: Question) -> Question:
        """At these rows' own usual values, and at the two that were asked for."""
        cells = self.rows.cells[question.cause][self.rows.used]
        usual = np.nanquantile(cells, (np.arange(10) + 0.5) / 10)
        usual = usual if np.ptp(usual) else np.array([np.nanmin(cells), np.nanmax(cells)])
        if not np.ptp(usual):
            raise InputError(f"{self.source.name!r} is {usual[0]:g} in every row, so these rows show no effect of it.")
        if self.model.from_ is None:
            centred = usual - usual.mean()
            return replace(question, settings=usual, weights=centred / (centred @ centred))
        settings = np.union1d(usual, question.settings)
        return replace(question, settings=settings, weights=question.weights @ (settings == question.settings[:, None]))

    def _node(self, at: int | None) -> int | None:
        known = at is not None and at < len(self.record.model_columns)
        return self.record.graph.position[self.rows.columns[at or 0].node] if known else None

    def nodes(self, columns: Sequence[int]) -> list[int]:
        return sorted({node for at in columns if (node := self._node(at)) is not None})

    def _columns(self, nodes: Sequence[int]) -> list[int]:
        names = {self.record.graph.names[node] for node in nodes}
        columns = enumerate(self.record.model_columns)
        return [at for at, column in columns if column.node in names and at not in self.levels]

    @property
    def levels(self) -> list[int]:
        """The columns of subjects' levels. They are made from the outcome, so comparing within stands in for them."""
        given = self.record.timeline.given if self.record.timeline else ()
        return [len(self.record.columns) + at for at, own in enumerate(given) if own.kind == "level"]

    def sets(self) -> list[list[int] | None]:
        """The columns to adjust for in each graph that fits as well; None where the cause has no effect."""
        experiment, options, doors = self.experiment, self.options, self.doors
        sets: list[list[int] | None]
        if options.adjust is not None:
            patterns = [options.adjust] if isinstance(options.adjust, str) else list(map(str, options.adjust))
            chosen = self.rows.positions(patterns, "--adjust")
            roles = {*self.ends, self.instrument}
            if named := [
                self.rows.columns[at].name for at in chosen if at in roles and self.rows.columns[at].name in patterns
            ]:
                raise InputError(f"--adjust names {listed(named)}, which is part of the question. Leave it out.")
            sets = [[at for at in chosen if at not in roles]]
        elif self.instrument is not None:
            sets = [self._columns(doors.beside_instrument(self._node(self.instrument)))]
        else:
            others = experiment.other_sets(experiment.graph)
            own = None if others and not experiment.graph.reaches(*experiment.ends) else self._own_set()
            sets = [None if nodes is None else self._columns(self._unweighted(nodes)) for nodes in (own, *others)]
        if options.adjust is None and doors.after_the_cause(self.nodes([] if self.by is None else [self.by])):
            raise InputError(
                f"--by: in the graph, {self.options.by!r} follows from {self.source.name!r} or "
                f"{self.target.name!r}, so its groups differ by the effect itself. Name a column that comes before "
                "them, or overrule the graph with --adjust."
            )
        always = {self.by, self.rows.domain} - {None, self.instrument}
        distinct = dict.fromkeys(None if own is None else tuple(sorted({*own, *always})) for own in sets)  # type: ignore[type-var]
        return [None if own is None else list(own) for own in distinct]  # type: ignore[arg-type]

    def _own_set(self) -> list[int]:
        """The graph's choice and, if it was learned, the columns that the rows show it to have missed."""
        record, graph, doors = self.record, self.record.graph, self.doors
        held = doors.adjustment_set() if record.timeline else self.experiment.held
        if record.verdict:
            return held
        earlier = {name for causes, names in record.barred if self.source.name in causes for name in names}
        cause, outcome = self.experiment.ends
        later = doors.below(cause, graph.possible) | doors.below(outcome, graph.possible)
        spare = self._columns([node for node in range(len(record.nodes)) if not later[node] and node not in held])
        known = {at: record.columns[at].node in earlier for at in spare}
        weak = self.nodes(diagnostics.missed_confounders(self.rows, self.ends, self._columns(held), known, self.within))
        if not weak or (self.doors.closed_by(held) and not self.doors.closed_by([*held, *weak])):
            return held
        self.screened = [graph.names[node] for node in weak]
        return sorted([*held, *weak])

    def leave_out_rows_with_no_past(self, held: list[int]) -> None:
        rows = self.rows
        past = [at for at in held if rows.columns[at].lag]
        if (lacking := rows.gaps_in(past)).any():
            rows.used = rows.used & ~lacking
            self.notes.append(f"Left out {counted(lacking.sum(), 'row')} whose earlier steps are not in the table.")
        if past and self.within and rows.subjects is not None and rows.used.sum() < _SHORT * (rows.subjects.max() + 1):
            self.notes.append(
                "Each subject has few steps, and comparing within it biases the adjustment for earlier ones. The "
                "model's estimate allows for that, and this one does not."
            )

    def _unweighted(self, nodes: list[int]) -> list[int]:
        """Weights describe the sample and cause nothing. In the graph they can only stand in for their neighbours."""
        graph = self.record.graph
        weights = graph.position.get(self.options.weights or "")
        if weights not in nodes or weights is None:
            return nodes
        neighbours = np.flatnonzero((graph.dag[weights] | graph.dag[:, weights]) & self.doors.usable).tolist()
        return sorted({*nodes, *neighbours} - {weights})

    def leave_out_unlike_domains(self) -> None:
        record, rows = self.record, self.rows
        if rows.domain is None:
            return
        after = {record.graph.names[node] for node in np.flatnonzero(self.doors.on_the_way)}
        ends = {self.source.node, self.target.node}
        unlike = {domain for domain, node in record.intervened if node in after}
        unlike |= {s.domain for s in record.shifts if s.node in ends and s.kind == "reading" and not s.ambiguous}
        present = [record.domains[int(code)] for code in np.unique(rows.cells[rows.domain][rows.used])]
        left_out = [domain for domain in present if domain in unlike] if set(present) - unlike else []
        rows.used = rows.used & ~np.isin(rows.cells[rows.domain], [record.domains.index(own) for own in left_out])
        self.notes.append(f"This is the average effect over {joined([d for d in present if d not in left_out])}.")
        if left_out:
            self.notes.append(
                f"Left out {joined(left_out)}, where an experiment cut the paths, or the cause or the outcome is read "
                "differently."
            )

    def lacking(self, usable: np.ndarray) -> str | None:
        """Why these rows, which show the outcome, give no estimate."""
        source, cells = self.source, self.rows.cells[self.ends[0]]
        for setting in self.question.settings if source.levels else ():
            if (count := int((usable & (cells == setting)).sum())) < FEWEST:
                arm = f"the arm where {source.name} is {source.levels[int(setting)]}"
                return f"{arm} has only {counted(count, 'row')}" if count else f"{arm} is empty"
        usable = usable & ~np.isnan(cells)
        if usable.sum() < 2 * FEWEST:
            return f"only {counted(usable.sum(), 'row')} can be used"
        if (units := len(np.unique(self.rows.units[usable]))) < FEWEST:
            return f"the rows come from only {units} subjects or blocks of time"
        for at in (self.ends[0], self.instrument):
            if at is not None and len(np.unique((own := self.rows.cells[at][usable])[~np.isnan(own)])) < 2:
                return f"{self.rows.columns[at].name} does not vary"
        return None

    def graph_notes(self, held: list[int], effect: Effect, is_open: bool) -> Iterator[str]:
        record, experiment, doors = self.record, self.experiment, self.doors
        nodes, names, instrument = (
            self.nodes(held + self.levels),
            record.graph.names,
            self._node(self.instrument),
        )
        source, target, chosen = effect.cause, effect.outcome, self.options.adjust is not None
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
        if self.instrument is None and chosen and not doors.closed_by(nodes) and not experiment.is_zero:
            lacking = [names[node] for node in doors.still_needed(nodes)]
            yield (
                "The graph calls this adjustment unsafe: it leaves a back door open"
                + (f" through {joined(lacking)}." if lacking else ".")
            )
        if self.instrument is None and not chosen:
            yield from estimate.unmeasured_notes(record, experiment, nodes)
            if is_open:
                yield estimate.open_note(record.graph, experiment.ends[0]) + (
                    " Or name what to adjust for, with --adjust. The checks are of the first graph with an effect."
                )
            yield from estimate.doubt_notes(record, {source, target}, effect.paths)
        if self.rows.subjects is not None and not self.within and self.instrument is None:
            yield f"{source} never changes within a subject, so whatever else sets them apart could account for this."
        if record.in_time:
            yield "This is the effect within the same step. Without --data, the model follows it over later steps too."
        if record.dependent_rows:
            yield estimate.DEPENDENT_ROWS
        cells = self.rows.cells[self.ends[0]]
        for setting in (effect.from_, effect.to):
            if isinstance(setting, float) and not np.nanmin(cells) <= setting <= np.nanmax(cells):
                yield f"{spelled(setting)} is outside the range of {source} in these rows, so this is an extrapolation."
