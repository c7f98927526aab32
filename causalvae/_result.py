"""The public result. Its methods hand on to the exporters and to effects, which load only when they are used."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd

from causalvae._graph.graph import Edge
from causalvae._io import wording
from causalvae._io.files import files_behind
from causalvae._io.names import column_type
from causalvae._io.saved.results import read_record
from causalvae._io.view import View, view_of
from causalvae._queries.experiments import experiments
from causalvae._queries.questions import Statement, as_flags, questions
from causalvae._scm.record import Record, Training

if TYPE_CHECKING:
    import networkx as nx

    from causalvae._effect import Effect
    from causalvae._io.pages.drivers import Drivers
    from causalvae._io.pages.explanation import Explanation
    from causalvae._scm.checks.verdict import Verdict

Names = str | Sequence[str]


class Result:
    """A learned causal graph and its fitted model, from `learn`, `fit` or `load`.

    A result never changes: each table that it gives you is a fresh copy.
    """

    def __init__(self, view: View, kept: Any = None, opened: Sequence[str] = ()) -> None:
        self._view, self._kept = view, kept  # the table that was learned from, which is never saved
        self._opened = opened  # the file that it was loaded from

    @property
    def _record(self) -> Record:
        return self._view.record

    def _inputs(self, rows: Sequence[str | os.PathLike[str]] = ()) -> tuple[str, ...]:
        """The files that an answer about these `rows` may not replace."""
        return tuple(map(os.path.abspath, [*files_behind(self._record), *self._opened, *rows]))

    @property
    def nodes(self) -> list[str]:
        """The names of the nodes, linked or not, in the table's order."""
        return list(self._view.nodes)

    @property
    def edges(self) -> pd.DataFrame:
        """One row per edge, strongest first: source, target, weight, strength, oriented_by, stability (with a
        bootstrap), support, confounding, lag (with `time`), p_link and p_arrow."""
        return _edge_frame(self._view.edges, self._view.edge_columns)

    @property
    def hidden(self) -> pd.DataFrame:
        """One row for each column that a hidden cause acts on: hidden, column, weight, strength and, with a bootstrap,
        stability."""
        view = self._view
        edges = [edge for name in view.hidden for edge in view.acting_on_columns[name]]
        names = [name for name in ("source", "target", "weight", "strength", "stability") if name in view.edge_columns]
        return _edge_frame(edges, names).rename(columns={"source": "hidden", "target": "column"})

    @property
    def hidden_edges(self) -> pd.DataFrame:
        """The edges into hidden causes, from columns or from each other, with the columns of `edges`."""
        return _edge_frame(self._view.into_hidden, self._view.edge_columns)

    @property
    def adjacency(self) -> pd.DataFrame:
        """Nodes × nodes of 0 and 1, where row → column is cause → effect, at any lag."""
        position = {node: k for k, node in enumerate(self._view.nodes)}
        matrix = np.zeros((len(position), len(position)), dtype=int)
        for edge in self._view.edges:
            matrix[position[edge.source], position[edge.target]] = 1
        return pd.DataFrame(matrix, index=self.nodes, columns=self.nodes)

    @property
    def notes(self) -> list[str]:
        """Every warning of the run."""
        return list(self._record.notes)

    @property
    def columns(self) -> pd.DataFrame:
        """One row per column that was used: its type, levels, number of gaps, modality, node, and the share of its
        variance that is noise in the reading (NaN where the data show none)."""
        rows = [
            (column.name, column_type(column), list(column.levels), gaps, column.modality, column.node)
            for column, gaps in zip(self._record.columns, self._record.gaps, strict=True)
        ]
        frame = pd.DataFrame(rows, columns=["name", "type", "levels", "gaps", "modality", "node"])
        return frame.assign(reading_noise=[self._record.reading_noise.get(name, np.nan) for name in frame["name"]])

    @property
    def shifts(self) -> pd.DataFrame:
        """One row per domain and node that moved against the reference: the kind of shift, its size in standard
        deviations, and whether a shifted reading and shifted noise would look the same there (ambiguous)."""
        return _frame(self._record.shifts, ["domain", "node", "kind", "size", "ambiguous"])

    @property
    def checks(self) -> pd.DataFrame:
        """One row per pair where the model misfits: the residual of `node` depends on its parent `other` (kind
        `parent`) or on the residual of `other` (kind `residual`).

        `dependence` is on the scale of a correlation. `p` is from a χ² test on ranks, corrected for the node's number
        of parents or of other columns. It uses at most 5000 rows (1000 at 1000 columns), less those where the node was
        set by experiment, and needs 30 without gaps. The 200 most dependent pairs are listed.
        """
        flags = self._record.checks.flags if self._record.checks else ()
        return _frame(flags, ["node", "other", "kind", "dependence", "p"])

    @property
    def questions(self) -> pd.DataFrame:
        """One row per yes-or-no question about the open edges, by the arrows that it is expected to settle: the
        question, how many a yes settles, and the flags for `learn` if_yes and if_no."""
        asked = questions(self._record, self._view.edges)
        rows = [(each.text, len(each.edges), *map(_to_add, (each.yes, each.no))) for each in asked]
        return pd.DataFrame(rows, columns=["question", "settles", "if_yes", "if_no"])

    @property
    def experiments(self) -> pd.DataFrame:
        """One row per column worth setting in an experiment, best first: the share of the doubt about directions that
        it would remove (about the target's causes, if there is one), its open edges, and roughly the rows needed."""
        return _frame(experiments(self._record, self._view.target), ["column", "doubt_removed", "open_edges", "rows"])

    @property
    def verdict(self) -> "Verdict | None":
        """After `fit`: `contradicted`, the number of `tests`, the `missing` and the `needless` edges (each with its
        `source`, `target`, `strength` and `p`), and the `reversible` arrows."""
        return self._record.verdict

    @property
    def direction_shares(self) -> pd.DataFrame | None:
        """With a bootstrap, the share of resamples that hold each arrow row → column, in the graph or not."""
        shares, nodes = self._record.shares, list(self._record.nodes)
        return None if shares is None else pd.DataFrame(shares[: len(nodes), : len(nodes)], nodes, nodes, copy=True)

    @property
    def hidden_shares(self) -> pd.DataFrame | None:
        """With a bootstrap, the share of resamples in which each pair of nodes has a hidden cause in common."""
        record, nodes = self._record, list(self._record.nodes)
        return pd.DataFrame(record.hidden_shares, index=nodes, columns=nodes, copy=True) if record.resamples else None

    @property
    def training(self) -> Training:
        """How training ended (`ending`), its final `h`, and its `history`, one dict per solve."""
        training = self._record.training
        return Training(training.ending, training.h, tuple(map(dict, training.history)))

    @property
    def figures(self) -> dict[str, float]:
        """With domains, `a_distance_before` and `a_distance_after` adaptation. The second is measured on the rows that
        were fitted, so it reads somewhat low.

        With modalities, `vrr` is the share of gaps that `impute` grows surer of when one more modality is hidden.
        `encoder_vrr` is the same for the masked encoder, and `encoder_error` is its error over that of the mechanisms.
        """
        return dict(self._record.figures)

    def narrow(
        self,
        *,
        target: str | None = None,
        depth: int | None = None,
        min_strength: float | None = None,
        min_stability: float | None = None,
        hide_doubtful: bool | None = None,
    ) -> "Result":
        """The same result, showing only a column's causes and effects, the edges above a floor, or the clear ones.

        `depth` is the most steps from the target. An option that is left out keeps its value. Effects, samples and
        a saved `.json` still use the whole graph.
        """
        asked: dict[str, Any] = {"target": target, "depth": depth, "min_strength": min_strength}
        asked |= {"min_stability": min_stability, "hide_doubtful": hide_doubtful}
        asked |= {name: getattr(self._view, name) for name, value in asked.items() if value is None}
        return Result(view_of(self._record, **asked), self._kept, self._opened)

    def effect(
        self,
        cause: str,
        outcome: str,
        *,
        from_: float | str | None = None,
        to: float | str | None = None,
        data: Any = None,
        on: Literal["all", "treated"] = "all",
        by: str | None = None,
        weights: str | None = None,
        adjust: Names | None = None,
        instrument: str | None = None,
        horizon: int | None = None,
        before: Names = (),
        after: Names = (),
        level: float = 0.9,
        also: Names = (),
        through: Names = (),
        per_row: bool = False,
        cutoff: str | tuple[str, float] | None = None,
        until: float | None = None,
        **reading: Any,
    ) -> "Effect":
        """The change in `outcome` per unit of `cause`, or when `cause` is set to `to` instead of `from_`.

        The estimate is from the rows that were learned from, or from `data`, a table or a path. Its interval, at
        `level`, spans the doubt about which columns came `before` the cause and which `after`, unless you say.

        It can be `on` the treated, `by` the groups of a column, `per_row`, or under a column of survey `weights`.
        `adjust` replaces the choice of columns, and `instrument` names a column that moves the cause alone. `also`
        names further causes to set, and `through` mediators. `cutoff` is a column and the value at which the cause
        jumps, and `until` ends the follow-up of a time to an event. `reading` takes `sep`, `decimal`, `encoding`,
        `skip_rows` and `sheet`, for a file.

        With `time`, the cause is held there, and the outcome is followed for `horizon` steps or until it settles.
        """
        from causalvae._effect import Effect
        from causalvae._queries.effects.answer import answer, query_for
        from causalvae._queries.effects.query import Options
        from causalvae._queries.effects.rows import rows_for

        options = Options(
            from_=from_,
            to=to,
            level=level,
            before=_names(before),
            after=_names(after),
            horizon=horizon,
            on=on,
            by=by,
            weights=weights,
            adjust=None if adjust is None else _names(adjust),
            instrument=instrument,
            also=_names(also),
            through=_names(through),
            per_row=per_row,
            cutoff="{}={}".format(*cutoff) if isinstance(cutoff, tuple) else cutoff,
            until=until,
        )
        rows = rows_for(self._record, data, self._kept, reading, weights)
        found = answer(query_for(self._record, cause, outcome, options, rows))
        return Effect(**vars(found), _record=self._record, _inputs=self._inputs(rows.files if rows else ()))

    def drivers(self, outcome: str, *, data: Any = None, level: float = 0.9, **reading: Any) -> "Drivers":
        """Every column that acts on `outcome`, ranked by the effect of a realistic change."""
        from causalvae._io.pages.drivers import Drivers
        from causalvae._queries.effects.drivers import rank_drivers
        from causalvae._queries.effects.rows import rows_for

        rows = rows_for(self._record, data, self._kept, reading, None)
        ranking = rank_drivers(self._record, outcome, level, rows)
        return Drivers(ranking, self._inputs(rows.files if rows else ()))

    def explain(
        self, new: Any, target: str | None = None, *, row: int | None = None, domain: str | None = None
    ) -> "Explanation":
        """Share the change in `target`, from the data that were learned to the `new` rows, among the columns whose own
        mechanism changed. With no target, rank the columns where something began.

        `new` is a table, a file or one row as a Series. `row` picks one row, counting from 1 as `--row` does.
        `domain` names the domain of every row, if no column does.
        """
        from causalvae._io.pages.explanation import Explanation
        from causalvae._queries.explain.attribution import explain

        files = [new] if isinstance(new, str | os.PathLike) else []
        account = explain(self._record, new, target, row, domain, {})
        return Explanation(account, self._record, self._inputs(files))

    def counterfactual(self, rows: Any, do: Mapping[str, Any], *, domain: str | None = None) -> pd.DataFrame:
        """What these same rows would have been with the columns in `do` set, each to one value or to one a row.

        Each row keeps its own noise, so only the effects of those columns differ. Gaps stay gaps.
        """
        from causalvae._queries.counterfactual import counterfactual

        return counterfactual(self._record, rows, do, domain)

    def sample(self, n: int, *, do: Mapping[str, float | str] | None = None, seed: int = 0) -> pd.DataFrame:
        """Draw `n` rows from the fitted model, with the columns in `do` set by intervention."""
        from causalvae._queries.interventions import draw_rows

        return draw_rows(self._record, n, do, seed)

    @overload
    def impute(
        self, frame: pd.DataFrame, *, uncertainty: Literal[False] = False, domain: str | None = None
    ) -> pd.DataFrame: ...

    @overload
    def impute(
        self, frame: pd.DataFrame, *, uncertainty: Literal[True], domain: str | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]: ...

    def impute(
        self, frame: pd.DataFrame, *, uncertainty: bool = False, domain: str | None = None
    ) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """A copy of `frame` with each gap filled by its mean, or its likeliest level, given the rest of its row.

        With `uncertainty`, also a table of standard deviations (for a level, the chance that it is wrong), which is 0
        where a cell was seen. `domain` names the domain of every row, if no column of `frame` does.
        """
        from causalvae._queries.impute.fill import impute

        filled, spread = impute(self._record, frame, domain)
        return (filled, spread) if uncertainty else filled

    def hidden_scores(self, frame: pd.DataFrame, *, domain: str | None = None) -> pd.DataFrame:
        """Each row's mean of each hidden cause, given the cells that it has, in standard deviations of that cause."""
        from causalvae._queries.impute.fill import hidden_scores

        return hidden_scores(self._record, frame, domain)

    def codes(self, frame: pd.DataFrame, *, domain: str | None = None) -> pd.DataFrame:
        """Each row's code for each `node` block, with NaN where the block is absent.

        The code of a block that shares nothing with the rest, or of one in a series, is up to five principal
        components.

        `domain` names the domain of every row, if no column does. One that was not learned from is aligned first.
        """
        from causalvae._queries.codes import block_codes

        return block_codes(self._record, frame, domain)

    def to_networkx(self) -> "nx.DiGraph":
        """A DiGraph of all nodes, with the columns of `edges` as edge attributes. Hidden causes are `observed="no"`."""
        from causalvae._io.formats import to_networkx

        return to_networkx(self._view)

    def to_dot(self) -> str:
        """The drawing, in Graphviz's DOT language."""
        from causalvae._io.graphs.dot import to_dot

        return to_dot(self._view)

    def save(self, path: str | os.PathLike[str], *, effects: Sequence["Effect"] = ()) -> None:
        """Write the format that the suffix names: .json (the whole result), .csv, .dot, .graphml, .dagitty, .svg,
        .png, .pdf or .html (a report, with any `effects` at its top).

        | Format | What changes |
        |---|---|
        | CSV | A name that begins with `=`, `+`, `-` or `@` gets an apostrophe, so that no spreadsheet runs it. |
        | DOT | `weight` is `slope`. A name with a backslash or a leading `%` may be escaped; `to_networkx` keeps it. |
        | dagitty | An open edge is `--`, and the target is the outcome. The names `graph` and `node` end in a space. |
        | GraphML | Control characters are spelled out, as `<U+0007>`. A name with a space fails the strict schema. |

        `evaluate` undoes the changes to names in the first three. Past 600 edges a drawing is force-directed, without
        frames around modalities. PNG and PDF need a font that covers the names' script.
        """
        from causalvae._io.formats import save

        save(replace(self._view, effects=(*self._view.effects, *effects)), Path(path))

    def __repr__(self) -> str:
        table = [self.edges.to_string(max_rows=30, index=False, na_rep="")] if self._view.edges else []
        hidden = [wording.hidden_cause(self._view, name, most=10) for name in self._view.hidden]
        notes = [f"Note: {note}" for note in self.notes if note not in wording.cautions(self._view)]
        return "\n".join([*wording.overview(self._view), *table, *hidden, *notes])

    def _repr_html_(self) -> str:
        from causalvae._io.pages.report import notebook_html

        return notebook_html(self._view)


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _to_add(statements: Sequence[Statement]) -> str:
    """With a word in front, since a spreadsheet takes a cell that starts with a dash for a formula."""
    return f"add {as_flags(statements)}" if statements else ""


def _frame(items: Sequence[Any], names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(map(attrgetter(*names), items), columns=list(names))


def _edge_frame(edges: Sequence[Edge], names: Sequence[str]) -> pd.DataFrame:
    types = {"weight": float, "strength": float, "stability": float, "lag": int, "p_link": float, "p_arrow": float}
    return _frame(edges, names).astype({name: types.get(name, str) for name in names})


def load(path: str | os.PathLike[str]) -> Result:
    """Open a result that was saved as `.json`, by this release or an earlier one."""
    return Result(view_of(read_record(Path(path))), opened=[os.path.abspath(path)])
