"""What to simulate, checked, and the graphs, mechanisms and noises to choose from.

Each mechanism takes the parents (rows × parents), one weight an edge, and each edge's gain in each row, which is 1
unless a domain changes it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from causalvae._errors import InputError, unknown_name

KIND_OF = {
    "mean": "noise",
    "scale": "noise",
    "skew": "noise",
    "slope": "slope",
    "reading": "reading",
    "bent": "reading",
}

UNITS = ("arbitrary", "standard", "raw")
MOST_NODES = 5_000
MOST_CELLS = 200_000_000
Noise = Callable[[int, np.random.Generator], np.ndarray]
Mechanism = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]

FOURIER_FEATURES = 100
HIDDEN_UNITS = 100
ROWS_AT_ONCE = 10_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `simulate`, which explains them and holds their defaults."""

    nodes: int
    rows: int
    edges_per_node: float
    graph: str
    mechanism: str
    noise: str
    units: str
    effect_size: float
    heteroscedastic: float
    skewed: float
    outliers: float
    categorical: float
    missing: float
    domains: int
    shifts: tuple[str, ...]
    shifted: float
    modalities: int
    absent: float
    blocks: int
    width: int
    hidden: int
    wide: int
    traits: int
    ratings: int
    reading_noise: float
    lags: int
    subjects: int
    seasonal: float
    walks: float
    seed: int

    def __post_init__(self) -> None:
        _check_choice("graph", self.graph, GRAPHS)
        _check_choice("mechanism", self.mechanism, MECHANISMS)
        _check_choice("noise", self.noise, NOISES)
        _check_choice("kind of units", self.units, UNITS)
        for shift in self.shifts:
            _check_choice("shift", shift, KIND_OF)
        self._check_range("nodes", 2, MOST_NODES, whole=True)
        self._check_range("rows", 2, MOST_CELLS // self.nodes, whole=True)
        self._check_range("domains", 1, self.rows // 2, whole=True)
        self._check_range("modalities", 1, self.nodes, whole=True)
        self._check_range("seed", 0, math.inf, whole=True)
        self._check_range("edges_per_node", 0, MOST_NODES)
        self._check_range("effect_size", 0, 10)
        self._check_range("heteroscedastic", 0, 5)
        for causes in ("hidden", "wide", "traits"):
            self._check_range(causes, 0, self.nodes, whole=True)
        self._check_range("ratings", 1, MOST_NODES, whole=True)
        self._check_range("reading_noise", 0, 0.9)
        if (rated := self.traits * self.ratings) > self.nodes:
            raise InputError(
                f"--traits {self.traits} with --ratings {self.ratings} takes {rated} columns, and there are "
                f"{self.nodes}. Raise --nodes."
            )
        self._check_range("blocks", 0, self.nodes, whole=True)
        if self.blocks:
            self._check_range("width", 2, min(MOST_NODES, MOST_CELLS // self.rows) // self.blocks, whole=True)
        self._check_range("lags", 0, 50, whole=True)
        self._check_range("subjects", 1, self.rows // 2, whole=True)
        if (self.seasonal or self.walks) and not self.lags:
            raise InputError("--seasonal and --walks apply only to series. Add --lags 2, or drop them.")
        if self.in_steps and (self.domains > 1 or self.traits or self.heteroscedastic or self.effect_size != 1):
            raise InputError(
                "--lags and --subjects cannot be simulated with domains, traits, uneven noise or --effect-size."
                " Drop one."
            )
        for share in ("seasonal", "walks", "skewed", "outliers", "categorical", "missing", "shifted", "absent"):
            self._check_range(share, 0, 1)

    @property
    def in_steps(self) -> bool:
        return self.lags > 0 or self.subjects > 1

    def _check_range(self, option: str, least: float, most: float, whole: bool = False) -> None:
        value = getattr(self, option)
        if not isinstance(value, Integral if whole else Real) or not least <= float(value) <= most:
            span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
            kind = "whole number" if whole else "number"
            raise InputError(f"--{option.replace('_', '-')} must be a {kind} {span}, not {value!r}.")


def _check_choice(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in tuple(known):
        raise InputError(f"{unknown_name(kind, str(name), known)} The choices are {', '.join(known)}.")


def _mixed(rows: int, rng: np.random.Generator) -> np.ndarray:
    """One non-Gaussian shape, chosen anew for each node."""
    return NOISES[rng.choice(["uniform", "laplace", "exponential", "gumbel"])](rows, rng)


NOISES: dict[str, Noise] = {
    "gauss": lambda rows, rng: rng.standard_normal(rows),
    "uniform": lambda rows, rng: rng.uniform(-1, 1, rows) * np.sqrt(3),
    "laplace": lambda rows, rng: rng.laplace(0, np.sqrt(0.5), rows),
    "exponential": lambda rows, rng: rng.exponential(1, rows) - 1,
    "gumbel": lambda rows, rng: (rng.gumbel(0, 1, rows) - np.euler_gamma) * np.sqrt(6) / np.pi,
    "student": lambda rows, rng: rng.standard_t(3, rows) / np.sqrt(3),
    "mixed": _mixed,
}


def erdos_renyi(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """Every pair is as likely to be linked as any other."""
    linked = np.zeros((nodes, nodes), dtype=bool)
    first, second = np.triu_indices(nodes, 1)
    chosen = rng.choice(len(first), edges, replace=False)
    linked[first[chosen], second[chosen]] = True
    return linked


def scale_free(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """Barabási–Albert: each new node links to earlier ones in proportion to their degree."""
    linked = np.zeros((nodes, nodes), dtype=bool)
    degree = np.zeros(nodes)
    for node in range(1, nodes):
        count = min(node, -(-edges // (nodes - node)))  # an even share of the edges still to place
        pull = np.maximum(degree[:node], 1)
        partners = rng.choice(node, count, replace=False, p=pull / pull.sum())
        linked[partners, node] = True
        degree[partners] += 1
        degree[node] = count
        edges -= count
    return linked


GRAPHS = {"erdos-renyi": erdos_renyi, "scale-free": scale_free}


def random_dag(kind: str, nodes: int, edges_per_node: float, rng: np.random.Generator) -> np.ndarray:
    """Links of the given kind, directed by a random order that the columns' positions do not reveal."""
    edges = min(round(edges_per_node * nodes), nodes * (nodes - 1) // 2)
    linked = GRAPHS[kind](nodes, edges, rng)
    rank, position = rng.permutation(nodes), rng.permutation(nodes)
    dag = (linked | linked.T) & (rank[:, None] < rank)
    return dag[np.ix_(position, position)]


def random_weights(shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Between 0.5 and 2 in size, of either sign, as in both papers."""
    return rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)


def linear(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (gain * parents) @ weights


def paper_cos(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`Aᵀ cos(x + 1)`."""
    return (gain * np.cos(parents + 1)) @ weights


def paper_sin(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`2 sin(Aᵀ(x + ½)) + Aᵀ(x + ½)`."""
    index = (gain * (parents + 0.5)) @ weights
    return 2 * np.sin(index) + index


def gaussian_process(
    parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A sum of one smooth curve a parent, drawn with a squared-exponential kernel of length 1."""
    grid = np.sinh(np.linspace(-5, 5, 1001))  # fine where the rows are, and wide enough for heavy tails
    bell = np.exp(-0.5 * grid**2) * np.gradient(grid)
    curves = np.empty_like(parents)
    for position, parent in enumerate(parents.T):
        frequency, amplitude = rng.standard_normal((2, FOURIER_FEATURES))
        curve = np.cos(np.outer(grid, frequency) + rng.uniform(0, 2 * np.pi, FOURIER_FEATURES)) @ amplitude
        # Unit spread over a standard normal parent, so that no edge is flat by chance.
        curve -= np.average(curve, weights=bell)
        curves[:, position] = np.interp(parent, grid, curve / np.sqrt(np.average(curve**2, weights=bell)))
    return (gain * curves) @ weights


def mlp(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One hidden layer of sigmoids, in which the parents interact (Zheng et al. 2020)."""
    inner, outer = random_weights((len(weights), HIDDEN_UNITS), rng), random_weights(HIDDEN_UNITS, rng)
    chunks = np.array_split(gain * parents, 1 + len(parents) // ROWS_AT_ONCE)
    return np.concatenate([(0.5 + 0.5 * np.tanh(chunk @ inner / 2)) @ outer for chunk in chunks])


MECHANISMS: dict[str, Mechanism] = {
    "linear": linear,
    "paper-cos": paper_cos,
    "paper-sin": paper_sin,
    "gp": gaussian_process,
    "mlp": mlp,
}
