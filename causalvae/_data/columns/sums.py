"""Notes on columns that repeat others. An exact total leaves no noise, so it has no causal model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causalvae._data.columns.close_fits import (
    MOST_EXAMINED,
    WIDE_RIDGE,
    closest_columns,
    finite_rows,
    unit_columns,
)
from causalvae._data.columns.cuts import find_cuts
from causalvae._data.columns.formula import Formula
from causalvae._data.table import Table
from causalvae._errors import InputError, joined, listed

# Shares of a column's variance that the others leave unexplained.
_EXACT = 1e-12
_NEARLY_EXACT = 1e-3
_RIDGE = 1e-12
_A_FEW = 12  # an exact sum of more terms gets a note
_MOST_TERMS = 40
_MOST_SPELLED = 3  # further exact sums whose terms a refusal names
_SPARE_ROWS = 8  # beyond the number of terms; with fewer, a close fit may be chance


@dataclass(frozen=True)
class _Sum:
    total: int
    terms: tuple[int, ...]
    exact: bool

    @property
    def columns(self) -> set[int]:
        return {self.total, *self.terms}


def sum_notes(table: Table, formulas: list[Formula], refuse: bool, changes: Table | None = None) -> list[str]:
    """Notes on computed columns and near-exact sums. To `refuse` an exact one takes more rows than columns.

    Sums are looked for among `changes`, if there are any, since any two trends are almost linear in each other.
    """
    found, refuse = list[str](), refuse and len(table.values) > len(table.columns)
    refused = []
    for relation in _sums(changes or table):
        if not _is_explained(relation, formulas, table):
            formulas = [f for f in formulas if f.directed or not f.is_linear or relation.columns != set(f.columns)]
            has_number = any(table.columns[at].kind == "number" for at in relation.columns)
            if refuse and relation.exact and has_number and len(relation.terms) <= _A_FEW:
                refused.append(relation)
            elif has_number or len(relation.terms) > 1:  # two equal categories are noted as nested
                total, terms = _names(relation, table)
                found.append(f"{total!r} is {'' if relation.exact else 'almost '}a linear function of {terms}")
    if refused:
        raise _refusal([_names(relation, table) for relation in refused])
    advice = "If one is computed from the others, their edges are arithmetic and may hide real ones: --ignore it."
    shown = "; ".join(found[:5]) + ("; and more" if len(found) > 5 else "")
    return [*_formula_notes(formulas, table), *([f"Exact or near-exact sums: {shown}. {advice}"] if found else [])]


def _is_explained(relation: _Sum, formulas: list[Formula], table: Table) -> bool:
    """Whether a formula, or the note on shares, already says why these columns add up."""
    shares = {formula.target for formula in formulas if formula.form == "share"}.union(*table.shares)
    if len(relation.terms) > 1 and relation.columns <= shares:
        return True
    return not relation.exact and any(f.directed and relation.columns == set(f.columns) for f in formulas)


def _names(relation: _Sum, table: Table) -> tuple[str, str]:
    return table.columns[relation.total].name, listed((table.columns[at].name for at in relation.terms), _A_FEW)


def _refusal(sums: list[tuple[str, str]]) -> InputError:
    """All of them at once, so that one more run is enough."""
    (total, terms), *others = sums
    more = "".join(f" So is {name!r}, of {own}." for name, own in others[:_MOST_SPELLED])
    if others[_MOST_SPELLED:]:
        more += " So are others."
    flags = " ".join(f"--ignore {name!r}" for name, _ in sums)
    return InputError(
        f"Column {total!r} is an exact linear function of {terms}, so one of them only repeats the rest.{more} "
        f"Leave one {'of each set ' if others else ''}out, as with {flags}."
    )


def _formula_notes(formulas: list[Formula], table: Table) -> Iterator[str]:
    names = [column.name for column in table.columns]
    if directed := [formula.text(names) for formula in formulas if formula.directed]:
        yield (
            f"Computed from other columns: {joined(directed)}. Those are its only causes, and the edges are "
            "arithmetic; --ignore the column to leave them out."
        )
    if cuts := [
        f"{names[cut.target]!r} from {names[cut.number]!r}, at {joined([f'{start:g}' for start in cut.starts])}"
        for cut in find_cuts(table)
    ]:
        yield (
            f"Cut from a number: {'; '.join(cuts)}. The number counts as the category's only cause, as if you had "
            "said so. If the category has no effects of its own, --ignore it."
        )
    if undirected := [formula.text(names) for formula in formulas if not formula.directed]:
        yield (
            f"Tied by a formula, to within rounding: {joined(undirected)}. The digits do not show which column was "
            "computed, so no direction was imposed, and the arrows among them may be wrong. --require the edges into "
            "the computed column, or --ignore it."
        )


def _sums(table: Table) -> Iterator[_Sum]:
    usable = [p for p, column in enumerate(table.columns) if len(column.levels) <= 2 and column.block is None]
    explained: set[int] = set()
    for group in _groups(table, np.array(usable, dtype=int)):
        for relation in _sums_within(table.values, np.array([p for p in group if p not in explained], dtype=int)):
            explained.add(relation.total)
            yield relation


def _groups(table: Table, usable: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of columns with more complete rows than columns: all at once if possible, or else what gaps allow."""
    seen = ~np.isnan(table.values)

    def has_enough_rows(group: np.ndarray) -> bool:
        return seen[:, group].all(axis=1).sum() > len(group) + 1

    if has_enough_rows(usable):
        yield usable
        return
    for modality in sorted({column.modality or "" for column in table.columns}):
        group = np.array([p for p in usable if (table.columns[p].modality or "") == modality], dtype=int)
        if has_enough_rows(group):
            yield group
    # Each of the best-explained columns with its closest few, judged with gaps at the mean.
    for closest in closest_columns(unit_columns(table.values[:, usable]), WIDE_RIDGE):
        group = usable[closest]
        while len(group) > 1 and seen[:, group].all(axis=1).sum() < len(group) + _SPARE_ROWS:
            group = group[:-1]
        yield np.sort(group)


def _sums_within(values: np.ndarray, group: np.ndarray) -> Iterator[_Sum]:
    if len(group) < 2:
        return
    scores = unit_columns(finite_rows(values[:, group]))
    rows, correlation = len(scores), scores.T @ scores
    np.fill_diagonal(correlation, 1 + _RIDGE)
    for _ in range(min(MOST_EXAMINED, len(group) - 1)):
        precision = np.linalg.inv(correlation)
        # A total has the largest coefficient in its relation. Of equals, the later column is the likelier copy.
        explained = precision.diagonal() * (1 + 1e-2 * np.arange(len(group)) / len(group))
        total = int(np.argmax(explained))
        if precision[total, total] * _NEARLY_EXACT < 1:
            return
        heaviest = np.argsort(-np.abs(precision[total]), kind="stable")[: _MOST_TERMS + 1]
        terms = _needed_terms(correlation, total, [int(p) for p in heaviest if p != total], rows)
        if relation := _confirmed(values, int(group[total]), sorted(group[terms].tolist())):
            yield relation
        kept = np.arange(len(group)) != total
        group, correlation = group[kept], correlation[np.ix_(kept, kept)]


def _needed_terms(correlation: np.ndarray, total: int, terms: list[int], rows: int) -> list[int]:
    """Drop terms, the least useful first, while the fit stays about as close."""
    bar = None
    while len(terms) > 1:
        precision = np.linalg.inv(correlation[np.ix_([total, *terms], [total, *terms])])
        bar = bar or max(4 / precision[0, 0] * rows / (rows - len(terms) - 1), 100 * _RIDGE)
        without = precision[0, 0] - precision[0, 1:] ** 2 / precision.diagonal()[1:]
        if without.max() * bar < 1:
            break
        del terms[int(np.argmax(without))]
    return terms


def _confirmed(values: np.ndarray, total: int, terms: list[int]) -> _Sum | None:
    """Measure the relation on every row that has its columns."""
    columns = unit_columns(finite_rows(values[:, [total, *terms]]))
    spare = len(columns) - len(terms) - 1
    residual = columns[:, 0] - columns[:, 1:] @ np.linalg.lstsq(columns[:, 1:], columns[:, 0], rcond=None)[0]
    # A few huge values in the same rows make any columns look alike, so compare with the typical distance.
    distances = np.abs(columns[:, 0] - np.median(columns[:, 0]))
    if not distances.any():
        return None
    unexplained = residual @ residual / spare / np.median(distances[distances > 0]) ** 2
    if unexplained < _EXACT or (unexplained < 2 * _NEARLY_EXACT and spare >= _SPARE_ROWS):
        return _Sum(total, tuple(terms), bool(unexplained < _EXACT))
    return None
