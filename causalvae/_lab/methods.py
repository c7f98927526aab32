"""The methods that a benchmark can run: ours, baselines and other packages', with an analyst's preparations.

Some of them change the process (the root logger, torch's default dtype, global seeds), so each package gets worker
processes of its own.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.load import load_table
from causalvae._data.table import columns_by_node
from causalvae._errors import InputError, unknown_name
from causalvae._lab.blocks import canonical_variates, first_components
from causalvae._lab.cases import LEARN_OPTIONS, Sampled, as_tuple, check_keys, parse_spec
from causalvae._settings import DEFAULT_METHOD, METHODS, Settings
from causalvae._stats.groups import centred
from causalvae._stats.ranks import normal_scores, standardised, standardised_with_gaps

MOST_LASSO_STEPS = 100
_ABOUT_GROUPS = ("domain", "reference", "intervened", "modality", "cml")
OURS = "causalvae"
BASELINES = ("empty", "sort-and-regress")
ABLATIONS: dict[str, tuple[type, ...]] = {
    "without": (tuple,),
    "adaptors": (bool,),
    "adversary": (bool,),
    "cml_weight": (int, float),
}


def empty(x: np.ndarray, seed: int) -> np.ndarray:
    return np.zeros((x.shape[1], x.shape[1]), dtype=bool)


def sort_and_regress(x: np.ndarray, seed: int) -> np.ndarray:
    """Order the columns by variance, and regress each on those before it with an adaptive lasso chosen by BIC.

    It knows nothing of causes, so where it does well the units give the graph away (Reisach, Seiler & Weichwald 2021).
    """
    from sklearn.linear_model import lars_path_gram

    (rows, nodes), order = x.shape, np.argsort(x.var(axis=0), kind="stable")
    gram = rows * (np.corrcoef(x[:, order], rowvar=False) + 1e-8 * np.eye(nodes))
    # Row j of the inverse Cholesky factor holds column j's regression on all earlier ones.
    inverse = np.linalg.inv(np.linalg.cholesky(gram))
    dag = np.zeros((nodes, nodes), dtype=bool)
    for node in range(1, nodes):
        gain = np.abs(inverse[node, :node] / inverse[node, node])
        scaled, cross = gram[:node, :node] * np.outer(gain, gain), gram[:node, node] * gain
        steps = min(MOST_LASSO_STEPS, rows // 2)
        _, _, path = lars_path_gram(cross, scaled, n_samples=rows, method="lasso", max_iter=steps)
        residual = np.maximum(gram[node, node] - 2 * cross @ path + (path * (scaled @ path)).sum(axis=0), 1e-12)
        bic = rows * np.log(residual) + np.log(rows) * np.count_nonzero(path, axis=0)
        dag[order[:node], order[node]] = path[:, bic.argmin()] != 0
    return dag


def flop(x: np.ndarray, seed: int, restarts: int = 20, penalty: float = 2.0) -> np.ndarray:
    """FLOP takes no seed. It returns an equivalence class, with undirected edges in both directions."""
    import flopsearch

    return np.asarray(flopsearch.flop(x, penalty, restarts=restarts)) != 0


def fci(x: np.ndarray, seed: int, alpha: float = 0.05) -> np.ndarray:
    """With Fisher's z. It returns the mark at each end of each edge; two arrowheads are a hidden cause."""
    from causallearn.search.ConstraintBased.FCI import fci

    return np.asarray(fci(x, alpha=alpha, show_progress=False)[0].graph)


def dagma(x: np.ndarray, seed: int) -> np.ndarray:
    from dagma.linear import DagmaLinear

    return DagmaLinear("l2").fit(x) != 0


def dagma_mlp(x: np.ndarray, seed: int) -> np.ndarray:
    import torch
    from dagma.nonlinear import DagmaMLP, DagmaNonlinear

    torch.manual_seed(seed)
    return DagmaNonlinear(DagmaMLP([x.shape[1], 10, 1])).fit(x) != 0


def gcastle_notears(x: np.ndarray, seed: int) -> np.ndarray:
    from castle.algorithms import Notears

    return _learned(Notears(), x)


def gcastle_notears_mlp(x: np.ndarray, seed: int) -> np.ndarray:
    import torch
    from castle.algorithms import NotearsNonlinear

    torch.manual_seed(seed)
    return _learned(NotearsNonlinear(), x)


def gcastle_dag_gnn(x: np.ndarray, seed: int) -> np.ndarray:
    from castle.algorithms import DAG_GNN

    return _learned(DAG_GNN(seed=42 + seed), x)  # 42 is its default


def gcastle_pc(x: np.ndarray, seed: int) -> np.ndarray:
    from castle.algorithms import PC

    return _learned(PC(), x)


def pcmci_plus(x: np.ndarray, seed: int, lags: int = 3, alpha: float = 0.01) -> np.ndarray:
    """With partial correlations. Like every method for series, it returns lags × causes × effects."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    marks = PCMCI(DataFrame(x), ParCorr()).run_pcmciplus(tau_max=lags, pc_alpha=alpha)["graph"]
    return np.isin(marks, ["-->", "o-o", "x-x"]).transpose(2, 0, 1)


def var_lingam(x: np.ndarray, seed: int, lags: int = 3) -> np.ndarray:
    """With all of the lags, as PCMCI+ has them, and on standardised columns, since it fits no intercept."""
    from lingam import VARLiNGAM

    fitted = VARLiNGAM(lags, criterion=None, random_state=seed).fit(standardised(x))
    return np.asarray(fitted.adjacency_matrices_).transpose(0, 2, 1) != 0


def as_graph(found: np.ndarray, names: pd.Index, in_time: bool) -> pd.DataFrame:
    """A labelled matrix, or for a series an edge list with lags. A method that knows no time finds only lag 0."""
    if found.ndim == 2 and not (in_time and found.dtype == bool):
        return pd.DataFrame(found, index=names, columns=names)
    lags, sources, targets = np.nonzero(found.reshape(-1, len(names), len(names)))
    return pd.DataFrame({"source": names[sources], "target": names[targets], "lag": lags})


def _learned(learner: Any, x: np.ndarray) -> np.ndarray:
    learner.learn(x)
    return np.asarray(learner.causal_matrix) != 0


def pooled(sampled: Sampled) -> Sampled:
    """Forget the domains and modalities."""
    data = sampled.data.drop(columns=[str(sampled.options["domain"])] if "domain" in sampled.options else [])
    options = {key: value for key, value in sampled.options.items() if key not in _ABOUT_GROUPS}
    return replace(sampled, data=data, options=options, shifts=None)


def without_time(sampled: Sampled) -> Sampled:
    """Forget the time and the subjects."""
    keys = [str(name) for key in ("time", "subject") for name in as_tuple(sampled.options.get(key, []))]
    options = {key: value for key, value in sampled.options.items() if key not in ("time", "subject", "lags")}
    return replace(sampled, data=sampled.data.drop(columns=keys), options=options)


def as_matrix(sampled: Sampled) -> pd.DataFrame:
    """For methods that take only numbers: domains pooled, levels as codes, each gap at its column's mean, and each
    block as its first principal component."""
    sampled = pooled(sampled)
    if sampled.options.get("node"):
        sampled = STEPS["components"](sampled)
    table = load_table(sampled.data, Settings(**sampled.options))
    if table.step_of_row is not None:
        table = table.take(np.lexsort([table.step_of_row, np.asarray(table.series_of_row)]))
    frame = pd.DataFrame(table.values, columns=[column.name for column in table.columns])
    return frame.fillna(frame.mean())


def _on_numbers(change: Callable[[np.ndarray], np.ndarray], within_domains: bool) -> Callable[[Sampled], Sampled]:
    def step(sampled: Sampled) -> Sampled:
        data, domain = sampled.data.copy(), sampled.options.get("domain")
        keys = (domain, sampled.options.get("subject"), *as_tuple(sampled.options.get("time")))
        names = [name for name in data.select_dtypes("number").columns if name not in keys]
        numbers = data[names].to_numpy(float, na_value=np.nan, copy=True)
        for rows in data.groupby(domain).indices.values() if within_domains and domain else [slice(None)]:
            numbers[rows] = change(numbers[rows])
        data[names] = numbers
        return replace(sampled, data=data)

    return step


def _on_blocks(reduce: Callable[[list[np.ndarray]], list[np.ndarray]]) -> Callable[[Sampled], Sampled]:
    def step(sampled: Sampled) -> Sampled:
        table = load_table(sampled.data, Settings(**sampled.options))
        groups = {node: own for node, own in columns_by_node(table.columns).items() if table.columns[own[0]].block}
        domain = np.zeros(len(table.values), int) if table.domain_of_row is None else table.domain_of_row
        blocks = [standardised_with_gaps(centred(table.values[:, own], domain)) for own in groups.values()]
        reduced = pd.DataFrame(dict(zip(groups, reduce(blocks) if blocks else (), strict=True)), sampled.data.index)
        rest = sampled.data.drop(columns=[column.name for column in table.columns if column.block])
        options = {key: value for key, value in sampled.options.items() if key not in ("node", "modality")}
        return replace(sampled, data=pd.concat([reduced, rest], axis=1), options=options)

    return step


def _imputed(numbers: np.ndarray) -> np.ndarray:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    filled = IterativeImputer(random_state=0, keep_empty_features=True).fit_transform(standardised_with_gaps(numbers))
    return np.where(np.isnan(numbers), filled * np.nanstd(numbers, axis=0) + np.nanmean(numbers, axis=0), numbers)


STEPS: dict[str, Callable[[Sampled], Sampled]] = {
    "pool": pooled,
    "standardize": _on_numbers(standardised_with_gaps, within_domains=False),
    "ranks": _on_numbers(normal_scores, within_domains=False),
    "standardize-within": _on_numbers(standardised_with_gaps, within_domains=True),
    "ranks-within": _on_numbers(normal_scores, within_domains=True),
    "impute": _on_numbers(_imputed, within_domains=False),
    "components": _on_blocks(first_components),
    "canonical": _on_blocks(canonical_variates),
}


@dataclass(frozen=True)
class MatrixMethod:
    function: Callable[..., np.ndarray]
    package: str
    module: str  # imported before the clock starts


MATRIX_METHODS = {
    "empty": MatrixMethod(empty, OURS, "numpy"),
    "sort-and-regress": MatrixMethod(sort_and_regress, OURS, "sklearn.linear_model"),
    "flop": MatrixMethod(flop, "flopsearch", "flopsearch"),
    "fci": MatrixMethod(fci, "causal-learn", "causallearn.search.ConstraintBased.FCI"),
    "pcmci-plus": MatrixMethod(pcmci_plus, "tigramite", "tigramite.pcmci"),
    "var-lingam": MatrixMethod(var_lingam, "lingam", "lingam"),
    "dagma": MatrixMethod(dagma, "dagma", "dagma.linear"),
    "dagma-mlp": MatrixMethod(dagma_mlp, "dagma", "dagma.nonlinear"),
    "gcastle-notears": MatrixMethod(gcastle_notears, "gcastle", "castle.algorithms"),
    "gcastle-notears-mlp": MatrixMethod(gcastle_notears_mlp, "gcastle", "castle.algorithms"),
    "gcastle-dag-gnn": MatrixMethod(gcastle_dag_gnn, "gcastle", "castle.algorithms"),
    "gcastle-pc": MatrixMethod(gcastle_pc, "gcastle", "castle.algorithms"),
}


@dataclass(frozen=True, eq=False)
class Contender:
    label: str
    name: str
    options: dict[str, Any]
    ablation: dict[str, Any]
    prepare: tuple[str, ...]

    @property
    def package(self) -> str:
        return MATRIX_METHODS[self.name].package if self.name in MATRIX_METHODS else OURS

    @property
    def origin(self) -> str:
        return repr((self.name, sorted(self.options.items()), sorted(self.ablation.items()), self.prepare))


def find_methods(specs: Iterable[str]) -> list[Contender]:
    """The baselines, then the methods asked for."""
    methods = [_method(spec) for spec in dict.fromkeys((*BASELINES, *specs))]
    labels = [method.label for method in methods]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"Two methods have the label {repeated[0]!r}. Give each its own.")
    return methods


def _method(spec: str) -> Contender:
    name, options = parse_spec(spec)
    if name not in (*METHODS, *MATRIX_METHODS):
        raise unknown_name("method", name, (*METHODS, *MATRIX_METHODS))
    check_keys(options, ("label", "prepare", *_options_of(name)), spec)
    label, prepare = options.pop("label", spec), as_tuple(options.pop("prepare", "none"))
    for step in prepare:
        if step not in STEPS:
            raise unknown_name("preparation", str(step), STEPS)
    ablation = {key: options.pop(key) for key in ABLATIONS if key in options}
    if name in METHODS:
        Settings(method=name, **options)
    elif not find_spec(MATRIX_METHODS[name].module.partition(".")[0]):
        package = MATRIX_METHODS[name].package
        raise InputError(f"{name} needs a package of the peers extra: pip install {package}")
    return Contender(label, name, options, _checked_ablation(ablation, spec), prepare)


def _options_of(name: str) -> tuple[str, ...]:
    if name in MATRIX_METHODS:
        return tuple(inspect.signature(MATRIX_METHODS[name].function).parameters)[2:]
    return (*LEARN_OPTIONS, *(ABLATIONS if name == DEFAULT_METHOD else ()))


def _checked_ablation(ablation: dict[str, Any], spec: str) -> dict[str, Any]:
    if "without" in ablation:
        from causalvae._discovery.codes import step
        from causalvae._discovery.learner import DOUBTS, STAGES

        ablation = ablation | {"without": as_tuple(ablation["without"])}
        names = [*step.ABLATIONS, *(one.name for one in STAGES), *DOUBTS]
        for name in ablation["without"]:
            if name not in names:
                raise InputError(f"In {spec!r}: there is no stage {name!r}. The stages are {', '.join(names)}.")
    for key, value in ablation.items():
        if not isinstance(value, ABLATIONS[key]):
            raise InputError(f"In {spec!r}: {key} takes {'true or false' if bool in ABLATIONS[key] else 'a number'}.")
    return ablation
