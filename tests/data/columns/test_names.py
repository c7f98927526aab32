import numpy as np
import pytest

from causalvae._data.columns.names import hinted_nodes
from causalvae._data.table import Column, Table


def is_hinted(name, distinct):
    return hinted_nodes(Table((Column(name),), (np.arange(200.0) % distinct)[:, None])) == (name,)


@pytest.mark.parametrize(
    "name",
    ["age", "AGE", "Age (years)", "patient_age", "driverAge", "age_group", "age.at.baseline", "age_of_owner", "year"],
)
def test_an_age_or_a_year_comes_first_however_it_is_written(name):
    assert is_hinted(name, 50)


@pytest.mark.parametrize("name", ["sex", "Gender", "is_female", "study site", "RACE", "black", "sex_of_child"])
def test_a_group_comes_first_only_if_the_column_holds_groups(name):
    assert is_hinted(name, 2)
    assert not is_hinted(name, 100)


@pytest.mark.parametrize(
    "name",
    [
        *("age_at_death", "ageAtDiagnosis", "age_of_onset", "retirement_age", "gestational age", "stage", "wage"),
        *("average", "treat", "treatment", "years", "income_per_year", "year_of_sale", "site_visits", "sex_partners"),
        *("white_blood_cells", "race_time", "x1", "2020", "年齢"),
    ],
)
def test_other_names_are_no_hint(name):
    assert not is_hinted(name, 2)


def test_a_time_comes_first_if_it_dates_each_subjects_visits_and_not_if_it_is_an_outcome():
    rng, subjects = np.random.default_rng(0), np.arange(40).repeat(5)
    days = np.tile(np.arange(5), 40) * rng.uniform(80, 100, 200)
    values = np.column_stack([days, rng.exponential(size=200), days])
    columns = (Column("day"), Column("time"), Column("dose"))
    assert hinted_nodes(Table(columns, values, subject_of_row=subjects)) == ("day",)
    assert hinted_nodes(Table(columns, values)) == ()
