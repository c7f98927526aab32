import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def chain():
    """a → b → c with equal noise, which every method can learn, and an unlinked d."""
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 300))
    b += 1.5 * a
    c -= 1.2 * b
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d})
