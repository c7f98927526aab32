"""The domain of each row, the reference, and what was set by experiment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from causalvae._data.columns.cells import Cells, as_number, as_text, check_filled, is_long_integer
from causalvae._data.read.combine import Combined
from causalvae._data.table import FEWEST_ROWS, Table
from causalvae._errors import InputError, counted, joined, listed, select, splits, unknown_name
from causalvae._settings import Settings
from causalvae._stats.groups import centred, extremes_by
from causalvae._stats.ranks import standardised_with_gaps
from causalvae._stats.regression import least_squares

MOST_DOMAINS = 100
_SMALL_DOMAIN = 50  # rows
_SURE = 1.5  # standard errors, which are too large here, since the columns are standardised
_RARE = 0.05  # of the rows; a value that more hold, as no dose, may well be that of a whole domain


def find_domains(combined: Combined, settings: Settings) -> tuple[tuple[str, ...], np.ndarray | None, list[str]]:
    """The domains with the reference first, the domain of each row, and notes."""
    labels = combined.files if settings.domain is None else _labels(combined, settings.domain)
    if labels is None or len(labels.texts) == 1:
        if settings.reference is not None or settings.intervened:
            option = "--intervened" if settings.intervened else "--reference"
            raise InputError(f"{option} needs two or more domains. Pass --domain COL, or one file for each domain.")
        single = f"Column {settings.domain!r} has a single domain, so the table is learned as one, with no shifts."
        return (), None, [] if labels is None else [single]
    rows = dict(zip(labels.texts, labels.counts().tolist(), strict=True))
    if len(rows) > MOST_DOMAINS:
        raise InputError(
            f"There are {len(rows):,} domains, and the limit is {MOST_DOMAINS}. --domain takes a column that names "
            "a few sites, batches or conditions."
        )
    if tiny := _smaller_than(FEWEST_ROWS, rows):
        raise InputError(
            f"Each domain needs {FEWEST_ROWS} rows, but {tiny}. Merge it with another, or delete its rows."
        )
    notes = []
    if settings.domain is None:
        notes.append(f"The tables share their columns, so each is a domain: {listed(rows)}.")
    if small := _smaller_than(_SMALL_DOMAIN, rows):
        notes.append(f"Only large shifts can be seen in a small domain: {small}.")
    if settings.reference is not None:
        reference = _named(settings.reference, labels.texts, "--reference")
    elif settings.domain is None:
        reference = labels.texts[0]
    else:
        reference = max(sorted(rows), key=rows.__getitem__)
    domains = (reference, *sorted(set(rows) - {reference}))
    return domains, np.array([domains.index(text) for text in labels.texts])[labels.codes], notes


def _smaller_than(least: int, rows: dict[str, int]) -> str:
    return joined(
        [f"{domain!r} has {counted(count, 'row')}" for domain, count in sorted(rows.items()) if count < least]
    )


def _labels(combined: Combined, column: str) -> Cells:
    if column not in combined.frame:
        raise InputError(f"--domain: {unknown_name('column', column, combined.frame.columns)}")
    labels = Cells.of(combined.frame[column])
    holders = [(source.origin, rows) for source, rows in combined.parts if column in source.frame]
    if combined.files is None and (unmatched := np.all([rows < 0 for _, rows in holders], axis=0)).any():
        raise InputError(
            f"The domain column {column!r} is in {joined([origin for origin, _ in holders])}, which lacks "
            f"{counted(unmatched.sum(), 'ID')}, first that of {combined.place(column, int(unmatched.argmax()))}. "
            "Add that column to the other files, or delete those rows."
        )
    check_filled(labels.codes < 0, f"The domain column {column!r}", "domain", partial(combined.place, column))
    return labels


def find_label(text: str, labels: Sequence[str]) -> str | None:
    """The label that a user means, who may write 01 or 1.0 for the number 1."""
    if text in labels:
        return text
    if (number := as_number(text)) is None or is_long_integer(text):
        return next((label for label in labels if as_text(label) == as_text(text)), None)
    return next((label for label in labels if as_number(label) == number), None)


def _named(text: str, domains: Sequence[str], where: str) -> str:
    if (domain := find_label(text.strip(), domains)) is None:
        raise InputError(f"{where}: {unknown_name('domain', text, domains)} The domains are {listed(sorted(domains))}.")
    return domain


def interventions(options: Sequence[str], table: Table) -> tuple[tuple[str, str], ...]:
    """The (domain, node) pairs of `--intervened DOMAIN=COL`."""
    pairs = set()
    for option in options:
        if not (cuts := splits(option, "=")):
            raise InputError(f"--intervened takes DOMAIN=COL, not {option!r}.")
        domain, pattern = next((cut for cut in reversed(cuts) if find_label(cut[0], table.domains)), cuts[0])
        where = f"--intervened {option}"
        if pattern in table.left_out:
            raise InputError(f"{where}: column {pattern!r} was left out of the graph. Drop this option.")
        pairs |= {(_named(domain, table.domains, where), node) for node in select(pattern, table.nodes, where)}
    return tuple(sorted(pairs))


def domain_notes(table: Table) -> list[str]:
    """Columns that a domain lacks or codes in its own way, and columns that only tell the domains apart."""
    if table.domain_of_row is None:
        return []
    names = np.array([column.name for column in table.columns], dtype=object)
    low, high = extremes_by(table.domain_of_row, table.values)
    notes = [
        f"Domain {domain!r} lacks {listed(names[lacking])}, which counts as a gap there."
        for domain, lacking in zip(table.domains, np.isnan(low), strict=True)
        if lacking.any()
    ]
    if np.isnan(low[0]).any():
        notes.append(
            f"No shift can be seen in {listed(names[np.isnan(low[0])])} or in a direct effect of it, since the "
            "reference lacks it. Another --reference may show more."
        )
    if not (varies := (high > low).any(axis=0)).all():
        notes.append(
            f"Constant within each domain: {listed(names[~varies])}. The effects of such a column cannot be told "
            "from any other difference between the domains."
        )
    return [*notes, *_level_notes(table, table.domain_of_row)]


def without_stuck_values(table: Table) -> tuple[Table, tuple[str, ...]]:
    """With gaps where one value fills a domain's column, is rare elsewhere, and left no mark on the other columns."""
    if (domain_of_row := table.domain_of_row) is None:
        return table, ()
    (low, high), values, stuck = extremes_by(domain_of_row, table.values), table.values, []
    present, place = np.unique(domain_of_row, return_inverse=True)
    for domain, at in np.argwhere((low == high) & (high > low).any(axis=0)).tolist():
        column, cells, name = table.columns[at], table.values[:, at], table.domains[present[domain]]
        if column.levels or column.added or (name, column.node) in table.intervened:
            continue
        here, varying = place == domain, (high > low)[place, at] & ~np.isnan(cells)
        is_stuck = (cells[here] == low[domain, at]).sum() >= FEWEST_ROWS
        is_stuck &= (cells[varying] == low[domain, at]).mean() < _RARE
        if is_stuck and not _seems_set(table, at, here, varying):
            values = values.copy() if values is table.values else values
            values[here, at] = np.nan
            stuck.append(f"{column.name!r} is {low[domain, at]:g} throughout {name!r}")
    if not stuck:
        return table, ()
    note = (
        f"{joined(stuck)}, so the graph was learned as if it was not measured there. If so, empty those cells. "
        "If an experiment set it, pass --intervened DOMAIN=COL."
    )
    return replace(table, values=values), (note,)


def _seems_set(table: Table, column: int, here: np.ndarray, elsewhere: np.ndarray) -> bool:
    """A column that was really held no longer ties its neighbours together, so their forecast of it varies less."""
    assert table.domain_of_row is not None
    others = [at for at, own in enumerate(table.columns) if not own.levels and at != column]
    cells = centred(table.values[:, [column, *others]], table.domain_of_row)
    usual, own = (np.nan_to_num(standardised_with_gaps(cells[rows])) for rows in (elsewhere, here))
    slopes = least_squares(usual[:, 1:], usual[:, 0]).coefficients if others else np.zeros(0)
    before, now = ((part[:, 1:] @ slopes).var() + 1e-12 for part in (usual, own))
    return bool(np.log(before / now) > _SURE * np.sqrt(2 / len(usual) + 2 / len(own)))


def _level_notes(table: Table, domain_of_row: np.ndarray) -> list[str]:
    """Categories whose levels in some domain are none of the reference's, as M and F beside male and female."""
    notes = []
    for column, cells in zip(table.columns, table.values.T, strict=True):
        if len(column.levels) < 4:
            continue
        seen, has = ~np.isnan(cells), np.zeros((len(table.domains), len(column.levels)), bool)
        has[domain_of_row[seen], cells[seen].astype(int)] = True
        apart = np.flatnonzero((has.sum(axis=1) > 1) & ~(has & has[0]).any(axis=1))
        if len(apart) and has[0].sum() > 1:
            first, other = (listed(list(compress(column.levels, has[at]))) for at in (0, apart[0]))
            notes.append(
                f"{column.name!r} has the levels {first} in {table.domains[0]!r}, but {other} in "
                f"{table.domains[apart[0]]!r}. If they mean the same, spell them alike, or false shifts may follow."
            )
    return notes
