from dataclasses import replace

import numpy as np
import pytest

from causalvae._data.table import Column, Table
from causalvae._scm.checks.independence import Independence

ROWS = 400


def table_of(*columns, **more):
    def column(at, values):
        levels = tuple(map(str, range(values.max() + 1))) if values.dtype.kind == "i" else ()
        return Column(f"x{at}", "category" if levels else "number", levels)

    return Table(tuple(map(column, range(9), columns)), np.column_stack(columns).astype(float), **more)


def curves(z, a, b, rng):
    return table_of(np.sin(3 * z) + 0.2 * a, z**2 + 0.2 * b, z)


def skewed_and_uneven(z, a, b, rng):
    return table_of(np.exp(z + a), z + b * np.exp(z), z)


def rare_levels(z, a, b, rng):
    return table_of((z + a > 2.5).astype(int), np.digitize(z + b, [0, 2.5]), z)


def gaps(z, a, b, rng):
    return table_of(np.where(z > 1, np.nan, z + a), np.where(z + a > 0.5, np.nan, z + b), z)


def domains(z, a, b, rng):
    site = np.arange(ROWS) % 2
    return table_of(site + (1 - 2 * site) * z + a, 3 * site * z + b, z, domains=("p", "q"), domain_of_row=site)


def subjects(z, a, b, rng):
    who = np.arange(ROWS) // 10
    return replace(table_of(a + 2 * b[who], b + 2 * a[who], z), subject_of_row=who)


@pytest.mark.parametrize("draw", [curves, skewed_and_uneven, rare_levels, gaps, domains, subjects])
def test_the_level_holds(draw):
    rng = np.random.default_rng(0)
    p = np.array([Independence(draw(*rng.normal(size=(3, ROWS)), rng)).test(0, [1], [2])[0].p for _ in range(60)])
    assert (p < 0.05).sum() <= 7 and p.min() > 1e-4  # 3 are expected, and chance passes 7 once in a hundred


@pytest.mark.parametrize(
    "effect", [lambda b, a: a + 0.4 * b, lambda b, a: a + 0.4 * b**2, lambda b, a: a * np.exp(b / 2)]
)
def test_a_line_a_curve_and_a_change_of_spread_are_found(effect):
    z, a, b = np.random.default_rng(0).normal(size=(3, ROWS))
    assert Independence(table_of(z + effect(b, a), b, z)).test(0, [1], [2])[0].p < 1e-4


def test_columns_that_are_never_seen_together_are_not_tested():
    z, a, b = np.random.default_rng(0).normal(size=(3, ROWS))
    a[:200], b[200:] = np.nan, np.nan
    assert Independence(table_of(a, b, z)).test(0, [1], [2]) == [None]
