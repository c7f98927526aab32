"""What an analyst might do to a table by hand before giving it to a method."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from causalvae._benchmark.cases import Problem
from causalvae._settings import Settings
from causalvae._table.load import load_table

_ABOUT_GROUPS = ("domain", "reference", "intervened", "modality", "cml")


def pooled(problem: Problem) -> Problem:
    """Forget the domains and modalities."""
    data = problem.data.drop(columns=[str(problem.options["domain"])] if "domain" in problem.options else [])
    options = {key: value for key, value in problem.options.items() if key not in _ABOUT_GROUPS}
    return replace(problem, data=data, options=options, shifts=None)


def as_matrix(problem: Problem) -> pd.DataFrame:
    """For methods that take only numbers: domains pooled, levels as codes, and each gap at its column's mean."""
    problem = pooled(problem)
    table = load_table(problem.data, Settings(**problem.options))
    frame = pd.DataFrame(table.values, columns=[column.name for column in table.columns])
    return frame.fillna(frame.mean())


def _on_numbers(change: Callable[[pd.DataFrame], pd.DataFrame], within_domains: bool) -> Callable[[Problem], Problem]:
    def step(problem: Problem) -> Problem:
        data, domain = problem.data.copy(), problem.options.get("domain")
        names = [name for name in data.select_dtypes("number").columns if name != domain]
        numbers = data[names].astype(float)
        parts = [part for _, part in numbers.groupby(data[domain])] if within_domains and domain else [numbers]
        data[names] = pd.concat(map(change, parts))
        return replace(problem, data=data)

    return step


def _standardised(numbers: pd.DataFrame) -> pd.DataFrame:
    return (numbers - numbers.mean()) / numbers.std(ddof=0).replace(0, 1)


def _normal_scores(numbers: pd.DataFrame) -> pd.DataFrame:
    from scipy.special import ndtri

    return ndtri((numbers.rank() - 0.5) / numbers.count())


def _imputed(numbers: pd.DataFrame) -> pd.DataFrame:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    filled = IterativeImputer(random_state=0, keep_empty_features=True).fit_transform(_standardised(numbers))
    return numbers.fillna(pd.DataFrame(filled, numbers.index, numbers.columns) * numbers.std(ddof=0) + numbers.mean())


STEPS: dict[str, Callable[[Problem], Problem]] = {
    "pool": pooled,
    "standardize": _on_numbers(_standardised, within_domains=False),
    "ranks": _on_numbers(_normal_scores, within_domains=False),
    "standardize-within": _on_numbers(_standardised, within_domains=True),
    "ranks-within": _on_numbers(_normal_scores, within_domains=True),
    "impute": _on_numbers(_imputed, within_domains=False),
}
