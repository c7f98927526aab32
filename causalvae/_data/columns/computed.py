"""Columns that a formula makes from others: products of powers, shares, logarithms and rounded sums.

A formula differs from a tight law in that rounding accounts for all of its error. The computed column is the one
whose own rounding does so alone, since it was worked out from the others as they are written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import Literal

import numpy as np

from causalvae._data.table import Table

Form = Literal["sum", "product", "log", "exp", "share"]

# Limits on the work. A formula holds in every row, so a few hundred show it.
_MOST_ROWS = 600
_MOST_EXAMINED = 30
_NEIGHBOURS = 12

_FEWEST_ROWS = 20
_SLIPS = 0.02  # the share of rows that may break a formula, as cells corrected by hand do
_UNEXPLAINED = 0.05  # of a column's variance; rounding to whole numbers leaves that much at a deviation of 1.3
_MARGIN = 5  # standard errors, within which a fitted number gives way to a simpler one
_SINGLE = 2e-7  # relative: all that can be asked of a column that may have been held in single precision
_DECISIVE = np.log(1000)  # the log-likelihood by which one column's rounding must explain the error best


@dataclass(frozen=True)
class Formula:
    """Columns are positions in the table. Unless it is `directed`, any of them may be the computed one."""

    form: Form
    target: int
    inputs: tuple[int, ...]  # of a share, the numerator comes first
    weights: tuple[float, ...]  # of a product, the powers
    constant: float  # added to a sum or a logarithm; otherwise a factor
    directed: bool = False

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.target, *self.inputs)

    @property
    def is_linear(self) -> bool:
        return self.form == "sum" or (self.form == "product" and self.weights == (1,))

    @property
    def is_whole(self) -> bool:
        return all(weight % 1 == 0 for weight in self.weights)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """`x` is rows × inputs."""
        weights = np.array(self.weights)
        match self.form:
            case "sum":
                return x @ weights + self.constant
            case "log":
                return np.log(x) @ weights + self.constant
            case "exp":
                return self.constant * np.exp(x @ weights)
            case "share":
                return self.constant * x[:, 0] / x.sum(axis=1)
        powers = [column ** abs(power) for column, power in zip(x.T, self.weights, strict=True)]
        above, below = (np.prod(np.compress(side, powers, axis=0), axis=0) for side in (weights > 0, weights < 0))
        return self.constant * above / below

    def text(self, names: Sequence[str]) -> str:
        terms = [(weight, repr(names[at])) for weight, at in zip(self.weights, self.inputs, strict=True)]
        factor = "" if self.constant == 1 else f"{self.constant:.6g} * "
        match self.form:
            case "sum":
                right = _sum_text([*terms, (self.constant, "")])
            case "log":
                right = _sum_text([(terms[0][0], f"log({terms[0][1]})"), (self.constant, "")])
            case "exp":
                right = f"{factor}exp({_sum_text(terms)})"
            case "share":
                right = f"{factor}{terms[0][1]} / ({_sum_text(terms)})"
            case "product":
                parts = [(power > 0, name + ("" if abs(power) == 1 else f"^{abs(power):.4g}")) for power, name in terms]
                above = factor + " * ".join(part for is_above, part in parts if is_above)
                right = " / ".join([above.removesuffix(" * ") or "1", *(part for up, part in parts if not up)])
        return f"{names[self.target]!r} = {right}"


def _sum_text(terms: list[tuple[float, str]]) -> str:
    text = ""
    for weight, name in sorted((term for term in terms if term[0]), key=lambda term: (not term[1], term[0] < 0)):
        size = "" if name and abs(weight) == 1 else f"{abs(weight):.6g}"
        text += f" {'+' if weight > 0 else '-'} {' * '.join(filter(None, [size, name]))}"
    return text.removeprefix(" +").strip()


def find_formulas(table: Table) -> list[Formula]:
    """The directed ones come first. No column is the target of two, and no input is the target of a later one."""
    numbers = np.flatnonzero([column.kind == "number" and column.block is None for column in table.columns])
    rows = np.linspace(0, len(table.values) - 1, min(len(table.values), _MOST_ROWS)).astype(int)
    if len(numbers) < 2 or len(rows) < _FEWEST_ROWS:
        return []
    with np.errstate(all="ignore"):  # zeros and gaps have no logarithm, and are passed over
        sample = _Sample(table.values[np.ix_(rows, numbers)])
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
        self.slack = cache(lambda column: _half_step(values[:, column]))
        self._typical_slack = cache(self._mean_slack)
        self.spaces: dict[Form, np.ndarray] = {"sum": values, "product": self.logs}
        self.scores = {form: _scores(x) for form, x in self.spaces.items()}
        self.neighbours = {form: _neighbours(scores) for form, scores in self.scores.items()}

    def suspects(self) -> Iterator[tuple[tuple[int, ...], Form]]:
        """Sets of columns in which one is nearly a function of the rest."""
        for form, x in self.spaces.items():
            for target, others in self.neighbours[form].items():
                group = np.array([target, *others])
                while len(complete := _complete(x[:, group])) < len(group) + _FEWEST_ROWS and len(group) > 2:
                    group = group[:-1]
                if len(complete) >= _FEWEST_ROWS:
                    slack = np.array([self._typical_slack(column, form == "product") for column in group.tolist()])
                    for terms in _close_fits(complete, slack):
                        yield tuple(sorted([target, *group[terms].tolist()])), form
        plain, logged = self.scores["sum"], self.scores["product"]
        closeness = np.abs(plain.T @ logged)
        np.fill_diagonal(closeness, 0)
        best = closeness.max(axis=1)
        for target in np.argsort(-best, kind="stable")[:_MOST_EXAMINED]:
            source = int(closeness[target].argmax())
            both = _complete(np.c_[self.values[:, target], self.logs[:, source]])
            if best[target] > 1 / 2 and len(both) >= _FEWEST_ROWS:  # gaps weaken the correlation
                slack = np.array([self._typical_slack(int(target), False), self._typical_slack(source, True)])
                if any(_close_fits(both, slack)):
                    yield (int(target), source), "log"

    def _slack_in(self, column: int, of_log: bool) -> np.ndarray:
        return self.slack(column) / (np.abs(self.values[:, column]) if of_log else 1)

    def _mean_slack(self, column: int, of_log: bool) -> float:
        slack = self._slack_in(column, of_log)
        return float(np.sqrt(np.mean(slack[np.isfinite(slack)] ** 2)))

    def judge(self, columns: tuple[int, ...], form: Form) -> Formula | None:
        """The formula among `columns`, solved for the computed one if their digits show which that is."""
        forms: tuple[Form, ...] = ("log", "exp") if form == "log" else (form,) * len(columns)
        fits = [
            self._fitted(own, at, tuple(c for c in columns if c != at)) for own, at in zip(forms, columns, strict=True)
        ]
        held = [(fit, errors) for fit in fits if fit and (errors := self._errors(fit)) is not None]
        if any(errors.is_exact and fit.is_linear for fit, errors in held):  # left to `sums`
            return None
        # A rounding error is uniform, so the finest rounding that covers the error is the likeliest source of it.
        own = sorted((pair for pair in held if pair[1].is_own), key=lambda pair: pair[1].coarseness)
        if own and (len(own) == 1 or (own[1][1].coarseness - own[0][1].coarseness) * own[0][1].rows > _DECISIVE):
            return replace(own[0][0], directed=True)
        # With no rounding at all, only the division or product that was really done gives the same bits.
        if len(same := [fit for fit, errors in held if errors.is_identical]) == 1:
            return replace(same[0], directed=True)
        # Coarse columns can agree to within their rounding by no formula at all, so ask more of the fit.
        close = (fit for fit, errors in held if errors.unexplained < _UNEXPLAINED / 5)
        return min(close, key=lambda fit: (not fit.is_whole, -fit.target), default=None)

    def shares(self) -> Iterator[Formula]:
        """If s is a's share of a total, then a / s is a sum. Only a share has that form, so it gives the direction."""
        for target, others in self.neighbours["product"].items():
            x = _complete(self.values[:, [target, *others]])
            if len(x) < len(others) + _FEWEST_ROWS or x[:, 0].min() < 0 or not 0 < x[:, 0].max() <= 100:
                continue
            x = x[x[:, 0] >= np.median(x[x[:, 0] > 0, 0])]  # rounding blurs the small ones
            for top, weights in enumerate(np.linalg.lstsq(x[:, 1:], x[:, 1:] / x[:, :1], rcond=None)[0].T):
                rest = [others[k] for k in np.flatnonzero(np.abs(weights / weights[top] - 1) < 1 / 2) if k != top]
                whole = 1 if x[:, 0].max() <= 1 else 100
                share = Formula("share", target, (others[top], *sorted(rest)), (1,) * (len(rest) + 1), whole, True)
                if rest and self._errors(share):
                    yield share

    def _fitted(self, form: Form, target: int, inputs: tuple[int, ...]) -> Formula | None:
        """By least squares, with each number replaced by the simplest one that fits as well."""
        is_factor, of_logs = form in ("product", "exp"), form in ("product", "log")
        left, right = (self.logs if logged else self.values for logged in (is_factor, of_logs))
        both = np.c_[left[:, target], right[:, inputs]]
        slack = np.column_stack([self._slack_in(target, is_factor), *(self._slack_in(at, of_logs) for at in inputs)])
        rows = np.flatnonzero(np.isfinite(both).all(axis=1))
        if len(rows) < len(inputs) + _FEWEST_ROWS:
            return None
        rows = rows[_sound_rows(both[rows])]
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
        weights = np.array([_simplest(w, doubt, _NEIGHBOURS) for w, doubt in zip(inverse @ left, doubts, strict=True)])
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
        nudges = (
            self.slack(column)[:, None] * unit for column, unit in zip(formula.inputs, np.eye(x.shape[1]), strict=True)
        )
        moves = [np.abs(formula(x + nudge) - made) for nudge in nudges]
        both = _complete(np.c_[np.abs(y - made), y, self.slack(formula.target), *moves])
        within = both[:, 0] <= 1.1 * both[:, 2:].sum(axis=1)  # a tenth more, for curvature
        if within.sum() < max(_FEWEST_ROWS, (1 - _SLIPS) * len(both)):
            return None
        error, y, slack = both[within, 0], both[within, 1], both[within, 2:]
        # Uniform errors have a third of their bounds' square as variance. Twice that is noise of another kind.
        if np.mean(error**2 / (slack**2).sum(axis=1)) > 2 / 3:
            return None
        # An input that moves the result by little more than the rounding does is not shown to be in the formula.
        for unit in np.eye(x.shape[1], dtype=bool):
            if not np.nanmean(np.abs(made - formula(np.where(unit, np.roll(x, len(x) // 2, 0), x)))) > 4 * error.mean():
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


def _complete(x: np.ndarray) -> np.ndarray:
    return x if (finite := np.isfinite(x)).all() else x[finite.all(axis=1)]


def _scores(x: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with gaps at the mean."""
    return _complete_scores(np.nan_to_num(x - np.nansum(x, axis=0) / np.isfinite(x).sum(axis=0)))


def _complete_scores(x: np.ndarray) -> np.ndarray:
    centred = x - np.ones(len(x)) @ x / len(x)
    lengths = np.sqrt(np.einsum("rc,rc->c", centred, centred))
    return centred / np.where(lengths > 1e-13 * np.abs(x[0]), lengths, np.inf)


def ridge_precision(scores: np.ndarray, ridge: float, most: int) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The diagonal of the inverse of `scoresᵀ scores + ridge`, and its rows for the `most` best-explained columns."""
    (rows, width), is_empty = scores.shape, ~scores.any(axis=0)
    if width > rows:  # by Woodbury's identity, with the smaller matrix to invert
        half = np.linalg.inv(np.linalg.cholesky(scores @ scores.T + ridge * np.eye(rows))) @ scores
        diagonal = np.where(is_empty, 1, (1 - (half**2).sum(axis=0)) / ridge)
        best = np.argsort(-diagonal, kind="stable")[:most]
        own = ((best[:, None] == np.arange(width)) - half[:, best].T @ half) / ridge
    else:
        precision = np.linalg.inv(scores.T @ scores + np.diag(ridge + is_empty))
        diagonal = precision.diagonal()
        best = np.argsort(-diagonal, kind="stable")[:most]
        own = precision[best]
    return diagonal, dict(zip(best.tolist(), own, strict=True))


def _neighbours(scores: np.ndarray) -> dict[int, list[int]]:
    """For the best-explained columns, the others with the largest partial correlation."""
    rows, width = scores.shape
    ridge = 1e-4 if rows > 2 * width else 0.05
    diagonal, best = ridge_precision(scores, ridge, _MOST_EXAMINED)
    neighbours = {}
    for column, row in best.items():
        if diagonal[column] > 2:  # half explained, which a formula still is with a fifth of the cells empty
            closest = np.argsort(-np.abs(row) / np.sqrt(diagonal), kind="stable")
            neighbours[column] = closest[closest != column][:_NEIGHBOURS].tolist()
    return neighbours


def _sound_rows(both: np.ndarray) -> np.ndarray:
    """All rows but the few in which the first column lies far from its regression on the others."""
    design, kept = _complete_scores(both), np.ones(len(both), dtype=bool)
    target, design[:, 0] = design[:, 0].copy(), len(both) ** -0.5
    middle, last = len(both) // 2, int((1 - _SLIPS) * (len(both) - 1))
    for _ in range(2):
        gram = design.T @ (used := design * kept[:, None]) + 1e-12 * np.eye(design.shape[1])
        distance = np.abs(target - design @ np.linalg.solve(gram, target @ used))
        ranked = np.sort(distance)
        if (kept := distance <= max(ranked[last], 5 * ranked[middle])).all():
            break
    return kept


def _close_fits(both: np.ndarray, slack: np.ndarray) -> Iterator[list[int]]:
    """Small sets of the other columns that explain the first: the best of each size, and all that are needed."""
    both = both[_sound_rows(both)]
    scores = _complete_scores(both)
    gram = scores.T @ scores + 1e-12 * np.eye(scores.shape[1])

    def unexplained(sets: np.ndarray) -> np.ndarray:
        reach = gram[0, sets]
        return 1 - (reach * np.linalg.solve(gram[sets[:, :, None], sets[:, None]], reach[..., None])[..., 0]).sum(
            axis=1
        )

    terms = list(range(1, len(gram)))
    weights = np.linalg.solve(gram[1:, 1:], gram[0, 1:])
    least = max(1 - weights @ gram[0, 1:], 1e-10)
    if least > _UNEXPLAINED or least > 1e-10 + np.nansum((np.append(1, weights) * slack / both.std(axis=0)) ** 2):
        return  # more than rounding
    bar = _UNEXPLAINED
    for size in range(1, min(3, len(terms)) + 1):
        sets = np.array(list(combinations(terms, size)))
        left = np.maximum(unexplained(sets), 1e-10)
        best = np.argsort(left, kind="stable")[:3]  # where formulas overlap, several fit
        yield from sets[best[left[best] < bar]].tolist()
        bar = min(bar, left.min() / 2)
    while len(terms) > 3:
        sets = np.array(list(combinations(terms, len(terms) - 1)))
        if (left := unexplained(sets)).min() > 2 * least:
            yield terms
            return
        terms = sets[left.argmin()].tolist()


def _simplest(number: float, doubt: float, most_parts: int) -> float:
    """The simplest fraction or the shortest decimal within `doubt` of `number`."""
    fractions = (np.round(number * parts) / parts for parts in range(1, most_parts + 1))
    decimals = (float(f"{number:.{digits}e}") for digits in range(12))
    return float(next((near for near in (*fractions, *decimals) if abs(near - number) <= doubt), number))


def _half_step(cells: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each cell, be it to so many decimals or to so many significant digits."""
    size = np.abs(cells)
    first_digit = 10 ** np.floor(np.log10(size))
    slack = np.maximum(_SINGLE * size, np.finfo(float).tiny ** 0.5)
    for unit in (np.ones(len(cells)), first_digit):
        steps = unit / 10.0 ** np.arange(8)[:, None]
        holds = ~(np.abs(size - np.round(size / steps) * steps) > 1e-12 * size).any(axis=1)
        slack = np.fmax(slack, steps[holds.argmax()] / 2) if holds.any() else slack
    return slack
