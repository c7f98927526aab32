"""Data sets to try the learners on, each with its credit and, where one is known, its reference graph."""

from dataclasses import dataclass
from importlib.metadata import distribution
from importlib.resources import files

import numpy as np
import pandas as pd

from causalvae._errors import InputError, unknown_name

__all__ = ["Dataset", "load", "names", "two_moons"]

_PROTEINS = ["raf", "mek", "plc", "pip2", "pip3", "erk", "akt", "pka", "pkc", "p38", "jnk"]
# The rows hold the conditions in this order.
_CONDITIONS = {
    "cd3_cd28": 853,
    "cd3_cd28+icam2": 902,
    "cd3_cd28+aktinhib": 911,
    "cd3_cd28+g0076": 723,
    "cd3_cd28+psitect": 810,
    "cd3_cd28+u0126": 799,
    "cd3_cd28+ly": 848,
    "pma": 913,
    "b2camp": 707,
}
_SACHS_CREDIT = (
    "Sachs, Perez, Pe'er, Lauffenburger & Nolan (2005), Causal protein-signaling networks derived from "
    "multiparameter single-cell data, Science 308:523-529. Rows as distributed with the Causal Discovery Toolbox."
)
_INSURANCE_CREDIT = (
    "Cai, de Janvry & Sadoulet (2015), Social networks and the decision to insure, American Economic Journal: Applied "
    "Economics 7(2):81-108. Eight columns, renamed, from the causaldata package (MIT)."
)
_DESCRIPTIONS = {
    "insurance": "1410 rice farmers who were offered weather insurance, by lot to opt in or to opt out of.",
    "sachs": "11 signalling molecules in 7466 human T cells, with the usual 20-edge reference.",
    "sachs-baseline": "The 853 cells of the baseline condition, with the 17-edge reference.",
    "sachs-conditions": "All 7466 cells with their nine conditions, for --domain condition --reference cd3_cd28.",
    "two-moons": "Two labelled half-circles and a copy turned by 35°, for causalvae shift. It has no graph.",
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """`truth` has a `source` and a `target` for each edge. `domain` names the column of domains, if there is one."""

    name: str
    data: pd.DataFrame
    truth: pd.DataFrame | None
    description: str
    credit: str
    domain: str | None = None


def names() -> tuple[str, ...]:
    """The names that `load` takes."""
    return tuple(_DESCRIPTIONS)


def load(name: str) -> Dataset:
    """A data set by name. Nothing is downloaded."""
    if name not in _DESCRIPTIONS:
        raise InputError(f"{unknown_name('data set', name, names())} Choose from {', '.join(names())}.")
    description = _DESCRIPTIONS[name]
    if name == "insurance":
        return Dataset(name, _bundled(name), None, description, _INSURANCE_CREDIT)
    if name == "two-moons":
        credit = (
            "Simulated, after the experiment of Ganin et al. (2016), Domain-adversarial training of neural networks."
        )
        return Dataset(name, _moons_table(), None, description, credit, "domain")
    # Read from cdt's files, since importing it takes seconds and changes the warning format.
    cells = pd.read_csv(str(distribution("cdt").locate_file("cdt/data/resources/cyto_full_data.csv")))
    cells.columns = pd.Index(_PROTEINS)
    if name == "sachs-baseline":
        return Dataset(name, cells.head(_CONDITIONS["cd3_cd28"]), _bundled("sachs-17"), description, _SACHS_CREDIT)
    if name == "sachs":
        return Dataset(name, cells, _bundled("sachs-20"), description, _SACHS_CREDIT)
    cells["condition"] = np.repeat(list(_CONDITIONS), list(_CONDITIONS.values()))
    return Dataset(name, cells, _bundled("sachs-20"), description, _SACHS_CREDIT, "condition")


def _bundled(name: str) -> pd.DataFrame:
    with files("causalvae.bundled").joinpath(f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file)


def two_moons(
    n: int = 300, *, degrees: float = 35, noise: float = 0.1, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`X, y, X_target, y_target`: `n` points on two interlocking half-circles, and `n` more turned anticlockwise.

    Both are centred on the origin, about which the target is turned.
    """
    if n < 2 or noise < 0:
        raise InputError(f"two_moons needs n of 2 or more and noise of 0 or more, not {n} and {noise}.")
    rng = np.random.default_rng(seed)

    def draw() -> tuple[np.ndarray, np.ndarray]:
        labels = rng.permutation(np.arange(n) % 2)
        angle = rng.uniform(0, np.pi, n)
        upper = np.column_stack([np.cos(angle) - 0.5, np.sin(angle) - 0.25])
        return upper * (1 - 2 * labels)[:, None] + rng.normal(0, noise, (n, 2)), labels

    (source, labels), (target, target_labels) = draw(), draw()
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return source, labels, target @ np.array([[cos, sin], [-sin, cos]]), target_labels


def _moons_table() -> pd.DataFrame:
    source, labels, target, target_labels = two_moons()
    table = pd.DataFrame(np.vstack([source, target]).round(5), columns=["x", "y"])
    table["label"] = np.where(np.concatenate([labels, target_labels]), "lower", "upper")
    table["domain"] = np.repeat(["source", "target"], [len(source), len(target)])
    return table
