"""Columns that a formula makes from others: products of powers, shares, logarithms and rounded sums.

A formula differs from a tight law in that rounding accounts for all of its error. The computed column is the one
whose own rounding does so alone, since it was worked out from the others as they are written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np

from causalvae._data.columns.close_fits import (
    MOST_EXAMINED,
    NEIGHBOURS,
    SLIPS,
    UNEXPLAINED,
    WIDE_RIDGE,
    Screen,
    close_fits,
    closest_columns,
    finite_rows,
    inliers,
    unit_columns,
)
from causalvae._data.columns.formula import Form, Formula
from causalvae._data.rows import evenly_spaced
from causalvae._data.table import Table
from causalvae._stats.gaps import nan_mean

_MOST_ROWS = 600  # a formula holds in every row, so a few hundred show it
_FEWEST_ROWS = 20
_SCREENED_ROWS = 8  # nearly every way of rounding is ruled out on these alone
_MARGIN = 5  # standard errors, within which a fitted number gives way to a simpler one
_SINGLE = 2e-7  # relative: all that can be asked of a column that may have been held in single precision
_DECISIVE = np.log(1000)  # the log-likelihood by which one column's rounding must explain the error best
# Whether each form takes the logarithm of its target, and of its inputs.
_LOGGED = {"sum": (False, False), "product": (True, True), "log": (False, True), "exp": (True, False)}


def find_formulas(table: Table) -> list[Formula]:
    """The directed ones come first. No column is the target of two, and no input is the target of a later one."""
    numbers = np.flatnonzero([column.kind == "number" and column.block is None for column in table.columns])
    rows = evenly_spaced(len(table.values), _MOST_ROWS)
    if len(numbers) < 2 or len(rows) < _FEWEST_ROWS:
        return []
    with np.errstate(all="ignore"):  # zeros and gaps have no logarithm, and are passed over
        sample = _Sample(table.values[rows].take(numbers, axis=1))
        found = [
            formula for columns, form in dict.fromkeys(sample.suspects()) if (formula := sample.judge(columns, form))
        ]
        found += sample.shares()
    return [
        replace(formula, target=int(numbers[formula.target]), inputs=tuple(numbers[list(formula.inputs)].tolist()))
        for formula in _without_rearrangements(found)
    ]


def _without_rearrangements(found: list[Formula]) -> list[Formula]:
    """Two formulas imply others. Keep those with the fewest computed inputs, then the shortest."""
    computed = {formula.target for formula in found if formula.directed}
    kept: list[Formula] = []
    for formula in sorted(found, key=lambda f: (not f.directed, len(computed & set(f.inputs)), len(f.inputs))):
        targets = {earlier.target for earlier in kept}
        used = {column for earlier in kept for column in earlier.columns}
        if formula.directed:
            is_new = formula.target not in targets and not _leads_to(kept, formula.target, set(formula.inputs))
        else:
            is_new = formula.target not in targets and not used.issuperset(formula.columns)
        if is_new:
            kept.append(formula)
    return kept


def _leads_to(formulas: list[Formula], column: int, ends: set[int]) -> bool:
    return column in ends or any(_leads_to(formulas, f.target, ends) for f in formulas if column in f.inputs)


class _Sample:
    """Some rows of the number columns, as they are and as logarithms."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.logs = np.log(np.abs(np.where(values == 0, np.nan, values)))
        plain, logged = unit_columns(values), unit_columns(self.logs)
        ridge = 1e-4 if len(values) > 2 * values.shape[1] else WIDE_RIDGE
        # Half explained, which a formula still is with a fifth of the cells empty.
        sums, products = (closest_columns(own, ridge, least_inflation=2) for own in (plain, logged))
        logarithms = _closest_logarithms(plain, logged)
        self.groups: dict[Form, list[list[int]]] = {"sum": sums, "product": products, "log": logarithms}
        used = sorted(set(chain(*sums, *products, *logarithms)))
        self.slack = np.empty(values.shape)  # it is filled in only where it will be read
        self.slack[:, used] = _half_steps(values[:, used])

    def suspects(self) -> Iterator[tuple[tuple[int, ...], Form]]:
        """Sets of columns in which one is nearly a function of the rest."""
        for form, groups in self.groups.items():
            for group, terms in self._close_fits(form, groups):
                columns = [group[0], *(group[term] for term in terms)]
                yield tuple(columns if form == "log" else sorted(columns)), form

    def _close_fits(self, form: Form, groups: list[list[int]]) -> Iterator[tuple[list[int], list[int]]]:
        """Each group in which some of the other columns explain the first, with their places in it."""
        if not groups:
            return
        is_factor, of_logs = _LOGGED[form]
        sides = [[(group[0], is_factor), *((at, of_logs) for at in group[1:])] for group in groups]
        place = {side: at for at, side in enumerate(dict.fromkeys(chain(*sides)))}
        x, slack = self._scaled(*zip(*place, strict=True))
        slack = np.sqrt(nan_mean(np.where(np.isfinite(slack), slack, np.nan) ** 2))
        screen = Screen(x, slack)
        if screen.rules_out(range(len(place))):
            return
        for group, own in zip(groups, sides, strict=True):
            places = [place[side] for side in own]
            if screen.rules_out(places):
                continue
            while len(complete := finite_rows(x[:, places])) < len(places) + _FEWEST_ROWS and len(places) > 2:
                places.pop()
            if len(complete) >= _FEWEST_ROWS:
                yield from ((group, terms) for terms in close_fits(complete, slack[places]))

    def _scaled(self, columns: Sequence[int], logged: Sequence[bool]) -> tuple[np.ndarray, np.ndarray]:
        """These columns, some as logarithms, and how far rounding may have moved each cell."""
        plain, slack = self.values[:, columns], self.slack[:, columns]
        return np.where(logged, self.logs[:, columns], plain), np.where(logged, slack / np.abs(plain), slack)

    def judge(self, columns: tuple[int, ...], form: Form) -> Formula | None:
        """The formula among `columns`, solved for the computed one if their digits show which that is."""
        forms: tuple[Form, ...] = ("log", "exp") if form == "log" else (form,) * len(columns)
        fits = [
            self._fitted(own, at, tuple(c for c in columns if c != at)) for own, at in zip(forms, columns, strict=True)
        ]
        fitting = [(fit, errors) for fit in fits if fit and (errors := self._errors(fit)) is not None]
        if any(errors.is_exact and fit.is_linear for fit, errors in fitting):  # left to `sums`
            return None
        # A rounding error is uniform, so the finest rounding that covers the error is the likeliest source of it.
        own = sorted((pair for pair in fitting if pair[1].is_own), key=lambda pair: pair[1].coarseness)
        if own and (len(own) == 1 or (own[1][1].coarseness - own[0][1].coarseness) * own[0][1].rows > _DECISIVE):
            return replace(own[0][0], directed=True)
        # With no rounding at all, only the division or product that was really done gives the same bits.
        if len(same := [fit for fit, errors in fitting if errors.is_identical]) == 1:
            return replace(same[0], directed=True)
        # Coarse columns can agree to within their rounding by no formula at all, so ask more of the fit.
        close = (fit for fit, errors in fitting if errors.unexplained < UNEXPLAINED / 5)
        return min(close, key=lambda fit: (not fit.is_whole, -fit.target), default=None)

    def shares(self) -> Iterator[Formula]:
        """If s is a's share of a total, then a / s is a sum. Only a share has that form, so it gives the direction."""
        for target, *others in self.groups["product"]:
            x = finite_rows(self.values[:, [target, *others]])
            if len(x) < len(others) + _FEWEST_ROWS or x[:, 0].min() < 0 or not 0 < x[:, 0].max() <= 100:
                continue
            x = x[x[:, 0] >= np.median(x[x[:, 0] > 0, 0])]  # rounding blurs the small ones
            weights = np.linalg.lstsq(x[:, 1:], x[:, 1:] / x[:, :1], rcond=None)[0]
            whole = 1 if x[:, 0].max() <= 1 else 100
            for top, is_alike in enumerate((np.abs(weights / weights.diagonal() - 1) < 1 / 2).T.tolist()):
                rest = [at for at in compress(others, is_alike) if at != others[top]]
                share = Formula("share", target, (others[top], *sorted(rest)), (1,) * (len(rest) + 1), whole, True)
                if rest and self._errors(share):
                    yield share

    def _fitted(self, form: Form, target: int, inputs: tuple[int, ...]) -> Formula | None:
        """By least squares, with each number replaced by the simplest one that fits as well."""
        is_factor, of_logs = _LOGGED[form]
        both, slack = self._scaled([target, *inputs], [is_factor, *[of_logs] * len(inputs)])
        rows = np.flatnonzero(np.isfinite(both).all(axis=1))
        if len(rows) < len(inputs) + _FEWEST_ROWS:
            return None
        rows = rows[inliers(both[rows])]
        y, x = both[rows, 0], both[rows, 1:]
        # Rounding blurs some rows far more than others, above all in the logarithms of small numbers.
        rough = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(), rcond=None)[0]
        blur = np.linalg.norm(slack[rows] * np.r_[1, rough], axis=1)
        trust = 1 / np.maximum(blur / np.median(blur), 1)
        centre = np.average(both[rows], axis=0, weights=trust**2)
        left, right = (y - centre[0]) * trust, (x - centre[1:]) * trust[:, None]
        inverse = np.linalg.pinv(right)
        margin = _MARGIN * (np.std(left - right @ (inverse @ left)) + 1e-12 * np.abs(y).max())
        doubts = margin * np.linalg.norm(inverse, axis=1)
        weights = np.array([_simplest(w, doubt, NEIGHBOURS) for w, doubt in zip(inverse @ left, doubts, strict=True)])
        offset, doubt = centre[0] - centre[1:] @ weights, margin / np.linalg.norm(trust)
        constant = _simplest(np.exp(offset), np.exp(offset) * doubt, 1) if is_factor else _simplest(offset, doubt, 1)
        formula = Formula(form, target, inputs, tuple(weights.tolist()), constant)
        if is_factor and np.nansum(np.sign(formula(self.values[:, inputs]) * self.values[:, target])) < 0:
            formula = replace(formula, constant=-constant)
        return formula if weights.all() else None

    def _errors(self, formula: Formula) -> "_Errors | None":
        """None unless the rounding of its columns accounts for the formula's error."""
        y, x = self.values[:, formula.target], self.values[:, formula.inputs]
        made = formula(x)
        nudges = self.slack[:, formula.inputs] * np.eye(x.shape[1])[:, None]  # one input at a time
        moves = np.abs(formula((x + nudges).reshape(-1, x.shape[1])).reshape(-1, len(x)) - made)
        both = finite_rows(np.vstack([np.abs(y - made), y, self.slack[:, formula.target], moves]).T)
        within = both[:, 0] <= 1.1 * both[:, 2:].sum(axis=1)  # a tenth more, for curvature
        if within.sum() < max(_FEWEST_ROWS, (1 - SLIPS) * len(both)):
            return None
        error, y, slack = both[within, 0], both[within, 1], both[within, 2:]
        # Uniform errors have a third of their bounds' square as variance. Twice that is noise of another kind.
        if np.mean(error**2 / (slack**2).sum(axis=1)) > 2 / 3:
            return None
        # An input that moves the result by little more than the rounding does is not shown to be in the formula.
        for unit in np.eye(x.shape[1], dtype=bool):
            shuffled = formula(np.where(unit, np.roll(x, len(x) // 2, 0), x))
            if not nan_mean(np.abs(made - shuffled)) > 4 * error.mean():
                return None
        size = error / slack[:, 0]
        is_exact = bool((error <= 2 * _SINGLE * np.maximum(np.abs(y), np.median(np.abs(y)))).all())
        return _Errors(
            rows=len(error),
            unexplained=float(np.mean(error**2) / np.var(y)),
            is_exact=is_exact,
            is_identical=not error.any() and formula.is_whole,  # a root hides the last bit
            is_own=is_exact or bool(size.max() <= 1.01 and size.mean() > 1 / 3),  # uniform, the mean is a half
            coarseness=float(np.mean(np.log(slack[:, 0] / slack.sum(axis=1)))),
        )


@dataclass(frozen=True)
class _Errors:
    rows: int
    unexplained: float
    is_exact: bool
    is_identical: bool  # bit for bit
    is_own: bool  # the target's own rounding explains them
    coarseness: float  # the log of the target's share in all the rounding


def _simplest(number: float, doubt: float, most_parts: int) -> float:
    """The simplest fraction or the shortest decimal within `doubt` of `number`."""
    fractions = (np.round(number * parts) / parts for parts in range(1, most_parts + 1))
    decimals = (float(f"{number:.{digits}e}") for digits in range(12))
    return float(next((near for near in (*fractions, *decimals) if abs(near - number) <= doubt), number))


def _closest_logarithms(plain: np.ndarray, logged: np.ndarray) -> list[list[int]]:
    """The columns that are most like the logarithm of another, each with that other."""
    rough = np.abs(plain.T.astype(np.float32) @ logged.astype(np.float32))  # in half the time, with many columns
    np.fill_diagonal(rough, 0)
    targets = np.argsort(-rough.max(axis=1), kind="stable")[:MOST_EXAMINED]
    closeness = np.abs(plain[:, targets].T @ logged)
    closeness[np.arange(len(targets)), targets] = 0
    pairs = np.column_stack([targets, closeness.argmax(axis=1)])
    return pairs[closeness.max(axis=1) > 1 / 2].tolist()  # gaps weaken the correlation


def _half_steps(values: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each cell, be it to so many decimals or to so many significant digits."""
    size = np.abs(values)
    slack, scales = np.maximum(_SINGLE * size, np.finfo(float).tiny ** 0.5), 10.0 ** np.arange(8)

    def units(sizes: np.ndarray) -> np.ndarray:
        return np.array([np.ones(sizes.shape), 10 ** np.floor(np.log10(sizes))])

    def is_rounded(sizes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return ~(np.abs(sizes - np.round(sizes / steps) * steps) > 1e-12 * sizes)

    head = size[:_SCREENED_ROWS]
    # Units × scales × columns.
    possible = np.asarray(is_rounded(head, units(head)[:, None] / scales[:, None, None]).all(axis=2))
    for at in np.flatnonzero(possible.any(axis=(0, 1))):
        for unit, may_hold in zip(units(size[:, at]), possible[..., at], strict=True):
            steps = (unit / scale for scale in scales[may_hold])
            if (step := next((step for step in steps if is_rounded(size[:, at], step).all()), None)) is not None:
                slack[:, at] = np.fmax(slack[:, at], step / 2)
    return slack
