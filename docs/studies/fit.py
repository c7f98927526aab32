"""How often `fit` rejects a true graph, and one that lacks a weak edge. Usage: fit.py [DRAWS [FAMILY...]]

The weak edge is added between two unlinked nodes, into a number without children, so that nothing else changes. Its
slope is set so that it explains 5% of what the target's other causes leave, as a cross-validated regression finds it.
With pgmpy installed, `fit.py pgmpy` gives both the same tables.
"""

import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import causalvae as cv
from causalvae._data.constraints import resolve
from causalvae._data.load import load_table
from causalvae._graph.knowledge import Statements
from causalvae._io.graphs.drawing import Drawing
from causalvae._scm.checks.verdict import judge
from causalvae._settings import Settings

STRENGTH = 0.05
FAMILIES = {
    "linear": {},
    "curves": {"mechanism": "gp"},
    "interactions": {"mechanism": "mlp"},
    "skewed, uneven": {"noise": "exponential", "heteroscedastic": 1, "skewed": 0.5},
    "categories, gaps": {"categorical": 0.4, "missing": 0.05},
    "domains": {"domains": 4},
}


def unexplained(table, column, given):
    y = table[column].to_numpy(float)
    residual = y - y.mean()
    for rows in table.groupby("domain").indices.values() if "domain" in table else [np.arange(len(y))]:
        if not given:
            residual[rows] -= residual[rows].mean()
            continue
        x = StandardScaler().fit_transform(pd.get_dummies(table[given].iloc[rows], dtype=float))
        x = np.hstack([x, Nystroem(gamma=0.5 / x.shape[1], n_components=80, random_state=0).fit_transform(x)])
        residual[rows] = y[rows] - RidgeCV(np.logspace(-4, 2, 7)).fit(x, y[rows]).predict(x)
    return residual


def draw(seed, nodes=10, rows=2000, **options):
    """The graph, a table that it is true of, and the same table with one more edge, which is named last."""
    case, rng = cv.simulate(nodes=nodes, rows=rows, seed=seed, **options), np.random.default_rng(seed)
    graph = nx.DiGraph(case.truth[["source", "target"]].to_numpy().tolist())
    numbers = [node for node in graph if case.data[node].dtype.kind == "f"]
    pairs = [(a, b) for a in numbers for b in numbers if a != b and not graph.out_degree(b) + graph.has_edge(a, b)]
    if not pairs:
        return draw(seed + 1000, nodes, rows, **options)
    source, target = pairs[rng.integers(len(pairs))]
    cause, noise = (unexplained(case.complete, node, list(graph.pred[target])) for node in (source, target))
    slope = np.sqrt(STRENGTH / (1 - STRENGTH)) * noise.std() / cause.std()
    changed = case.data.assign(**{target: case.data[target] + slope * case.complete[source]})
    return graph, case.data, changed, {source, target}, case.options


def verdict(data, graph, options):
    """The tests alone, since they do not use the fitted model."""
    drawing = Drawing.read(graph)
    table = load_table(data, Settings(**options), drawing.observed())
    free, _ = resolve(Statements(), table)
    return judge(drawing.on(table, free), table, free)


def rates(draws, families):
    for name in families:
        counts = np.zeros(3, int)
        for seed in range(draws):
            graph, true, changed, pair, options = draw(seed, **FAMILIES[name])
            missing = verdict(changed, graph, options).missing
            named = bool(missing) and {missing[0].source, missing[0].target} == pair
            counts += verdict(true, graph, options).contradicted, bool(missing), named
        print(f"{name}: of {draws}, true rejected {counts[0]}, lacking rejected {counts[1]}, named first {counts[2]}")


def beside_pgmpy(draws=6):
    """pgmpy's implied independences, by partial correlation and with the same correction for their number."""
    from pgmpy.base import DAG
    from pgmpy.metrics import ImpliedCIs

    def pgmpy_rejects(data, graph):
        p = ImpliedCIs(ci_test="pearsonr", show_progress=False).evaluate(data[list(graph)], DAG(graph.edges))["p-value"]
        return p.min() * len(p) < 0.05

    judges = {"fit": lambda data, graph: verdict(data, graph, {}).contradicted, "pgmpy": pgmpy_rejects}
    for name in ("linear", "curves", "interactions"):
        cases = [draw(seed, **FAMILIES[name]) for seed in range(draws)]
        for label, rejects in judges.items():
            start = time.process_time()
            true, lacking = (sum(rejects(case[table], case[0]) for case in cases) for table in (1, 2))
            seconds = (time.process_time() - start) / (2 * draws)
            print(
                f"{name}, {label}: of {draws}, true rejected {true}, lacking rejected {lacking}, {seconds:.2f} s each"
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["pgmpy"]:
        beside_pgmpy()
    else:
        rates(int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:] or FAMILIES)
