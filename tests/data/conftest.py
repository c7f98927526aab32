import numpy as np
import pandas as pd
import pytest

from causalvae._data.load import load_table
from causalvae._errors import InputError
from causalvae._settings import Settings


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, 120),
            "income": rng.normal(4000, 2500, 120).round(2),
            "city": rng.choice(["São Paulo", "Köln", "New York, NY"], 120),
            "smoker": rng.choice(["yes", "no"], 120),
            "change": np.where(np.arange(120) % 10 == 3, np.nan, rng.normal(size=120).round(3)),
        }
    )


@pytest.fixture
def numbers():
    return pd.DataFrame(np.random.default_rng(1).normal(size=(200, 6)), columns=list("abcdef"))


@pytest.fixture
def load():
    return lambda data, **options: load_table(data, Settings(**options))


@pytest.fixture
def refusal(load):
    """The message with which the data is refused."""

    def message(data, **options):
        with pytest.raises(InputError) as caught:
            load(data, **options)
        return str(caught.value)

    return message


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
