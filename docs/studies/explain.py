"""How often `explain` names the column that changed, and how often it names one when none did.

python docs/studies/explain.py simulations [FIRST_SEED SEEDS]
python docs/studies/explain.py faults [FIRST_SEED SEEDS]
python docs/studies/explain.py arrows [FIRST_SEED SEEDS]
python docs/studies/explain.py incidents FOLDER       with petshop/, shop/ and supply-chain/
python docs/studies/explain.py services FOLDER        with a folder for each of RCD's faults in the sock shop
python docs/studies/explain.py wide
"""

import resource
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import causalvae as cv

NODES, NORMAL_ROWS, NEW_ROWS, REPEATS = 12, 1000, 200, 4
SYSTEMS = {
    "linear, normal noise": {},
    "linear, other noise": {"noise": "mixed"},
    "curves": {"mechanism": "gp"},
    "interactions": {"mechanism": "mlp"},
    "skew, categories, gaps": {"noise": "mixed", "skewed": 0.3, "categorical": 0.2, "missing": 0.05},
}
# The kinds of change, and how many columns each hits. A level moves by 1 to 2 deviations of the noise.
CHANGES = {
    "one level": (["mean"], 1),
    "two levels": (["mean"], 2),
    "level and slope": (["mean", "slope"], 1),
    "one slope": (["slope"], 1),
    "one spread": (["scale"], 1),
    "none": (["mean"], 0),
}
# How many services get a delay, whether it varies from row to row, and the share of the rows that come before it.
FAULTS = {
    "one, varying": (1, True, 0),
    "one, steady": (1, False, 0),
    "one, starting late": (1, False, 0.4),
    "two, varying": (2, True, 0),
    "two, starting together": (2, False, 0.4),
}
# The new rows, how many columns are moved, and by how many deviations of their noise.
SHIFTS = [(5, 1, 6), (5, 1, 20), (50, 1, 1.5), (50, 1, 5), (200, 1, 0.7), (50, 2, 2)]
SHOP_OMISSIONS = ["Operational Cost", "Revenue"]  # Profit is their exact difference, which learn refuses


def cases(system, seed, changes=tuple(CHANGES), nodes=NODES):
    """The normal rows, the true edges, and (kind, new rows, changed columns, a target at or below one of them)."""
    found, rng = [], np.random.default_rng(seed)
    for kind in changes:
        shifts, count = CHANGES[kind]
        options = {"shifts": shifts, "shifted": count / nodes, "domains": 1 + REPEATS, "seed": seed}
        simulation = cv.simulate(nodes=nodes, rows=NORMAL_ROWS * (1 + REPEATS), **options, **SYSTEMS[system])
        edges = simulation.truth[["source", "target"]]
        parts = {name: part.drop(columns="domain") for name, part in simulation.data.groupby("domain")}
        graph, normal = nx.DiGraph(edges.values.tolist()), parts.pop("d0")
        graph.add_nodes_from(normal)
        for name, new in parts.items():
            changed = list(simulation.shifts.node[simulation.shifts.domain == name])
            below = sorted(nx.descendants(graph, changed[0])) or changed[:1] if changed else sorted(set(edges.target))
            starts = [0] if changed else range(0, NORMAL_ROWS, 2 * NEW_ROWS)
            found += [(kind, new[at : at + NEW_ROWS], changed, str(rng.choice(below))) for at in starts]
    return normal, edges, found


def simulations(first=100, seeds=1):
    rows = []
    for system in SYSTEMS:
        for seed in range(int(first), int(first) + int(seeds)):
            normal, _, found = cases(system, seed)
            result = cv.learn(normal)
            for kind, new, changed, target in found:
                named = list(result.explain(new, target).causes.column)
                rows.append((system, kind, bool(named) if kind == "none" else bool(named) and named[0] in changed))
    table = pd.DataFrame(rows, columns=["system", "kind", "hit"])
    print("The share whose first column is a true one; under none, the share with any column named.")
    print(table.pivot_table("hit", "system", "kind", margins=True, sort=False).round(3).to_string())
    print(table.groupby(table.kind == "none").hit.agg(["sum", "size"]))


def delays(seed):
    """Normal rows of a tree of calls whose entry is s0, and (kind, new rows, slowed services) for each fault.

    Services differ widely in speed, so a fast one barely shows in its caller until it is slowed.
    """
    rng, names = np.random.default_rng(seed), [f"s{at}" for at in range(NODES)]
    calls, speeds = np.zeros((NODES, NODES)), rng.lognormal(0, 1.5, NODES)
    for service in range(1, NODES):
        calls[service, rng.integers(service)] = rng.uniform(0.5, 1.5)
    total = np.linalg.inv(np.eye(NODES) - calls)

    def latencies(rows, delay=0):
        return pd.DataFrame((speeds * rng.gamma(4, 0.5, (rows, NODES)) + delay) @ total, columns=names)

    normal, found = latencies(NORMAL_ROWS), []
    for (kind, (count, varies, before)), rows, _ in product(FAULTS.items(), (5, 100), range(2)):
        slowed, delay = rng.choice(np.arange(1, NODES), count, replace=False), np.zeros((rows, NODES))
        sizes = rng.uniform(3, 30, count) * normal.s0.std() / total[slowed, 0]
        delay[:, slowed] = sizes * (rng.exponential(1, (rows, count)) if varies else 1)
        delay[: int(before * rows)] = 0
        found.append((kind, latencies(rows, delay), {names[at] for at in slowed}))
    return normal, found


def faults(first=100, seeds=12):
    rows = []
    for seed in range(int(first), int(first) + int(seeds)):
        normal, found = delays(seed)
        result = cv.learn(normal)
        for kind, new, slowed in found:
            named = list(result.explain(new, "s0").causes.column)
            rows.append((kind, 1, bool(slowed & {*named[:1]}), len({*named} - slowed), len(slowed - {*named})))
    table = pd.DataFrame(rows, columns=["kind", "cases", "first is true", "falsely named", "missed"])
    print(table.pivot_table(index="kind", aggfunc="sum", margins=True, sort=False).to_string())


def open_system(seed, rough):
    """Normal rows of lines whose directions are mostly open, and (new rows, target, true shares) for each shift.

    A rough system also breaks the model: a weak hidden cause of all columns, a shared spread, and rounding.
    """
    rng, slopes, names = np.random.default_rng(seed), np.zeros((NODES, NODES)), [f"x{at}" for at in range(NODES)]
    for node in range(1, NODES):
        causes = rng.integers(node, size=1 + (rng.random() < 0.25))
        slopes[causes, node] = rng.uniform(0.4, 0.9, len(causes))
    total, loadings = np.linalg.inv(np.eye(NODES) - slopes), rng.uniform(0.1, 0.4, NODES)
    order = rng.permutation(NODES)

    def rows(count, shift=0):
        noise = rng.normal(size=(count, NODES))
        if rough:
            noise = noise * rng.lognormal(0, 0.35, (count, 1)) + rng.normal(size=(count, 1)) * loadings
        values = (noise + shift) @ total
        return pd.DataFrame((2 * values).round() / 2 if rough else values, columns=names).iloc[:, order]

    normal, found = rows(600), []
    for count, columns, size in SHIFTS:
        target = rng.integers(1, NODES)
        moved = rng.choice(np.flatnonzero(total[:, target] > 0.2), columns, replace=False)
        shares = {names[at]: size * total[at, target] for at in moved}
        found.append((rows(count, size * np.isin(np.arange(NODES), moved)), names[target], pd.Series(shares)))
    return normal, found


def arrows(first=100, seeds=10):
    """The error is the summed distance of the shares from the true ones, as a part of the true change."""
    for rough in (False, True):
        scores, named = [], []
        for seed in range(int(first), int(first) + int(seeds)):
            normal, found = open_system(seed, rough)
            result = cv.learn(normal, hidden="off")
            for new, target, true in found:
                causes = result.explain(new, target).causes.set_index("column")
                own, others = causes.reindex(true.index), causes.drop(true.index, errors="ignore")
                scores.append(
                    {
                        "first is true": causes.index[:1].isin(true.index).any(),
                        "error": causes.contribution.sub(true, fill_value=0).abs().sum() / true.sum(),
                        "covered": true.between(own.low, own.high).mean(),
                        "falsely named": len(others),
                        "with an interval off zero": (others.low * others.high > 0).sum(),
                    }
                )
                named.append(causes.assign(true=causes.index.isin(true.index)))
        print("rough" if rough else "normal noise", len(scores), pd.DataFrame(scores).mean().round(2).to_dict())
        named = pd.concat(named)
        print(named.groupby(pd.cut(named.p_origin, [0, 0.5, 0.9, 1]), observed=True).true.agg(["sum", "size"]))


def incidents(folder):
    folder = Path(folder)
    for name, target, omissions in (("supply-chain", "received", [()]), ("shop", "Profit", SHOP_OMISSIONS)):
        normal, new, edges = (folder / name / f"{part}.csv" for part in ("data", "anomalous", "truth"))
        print(f"{name}, given:", cv.fit(normal, edges).explain(new, target), sep="\n")
        for omitted in omissions:
            print(
                f"{name}, learned without {omitted}:", cv.learn(normal, ignore=omitted).explain(new, target), sep="\n"
            )
    normal, edges, known = (
        pd.read_csv(folder / "petshop" / f"{part}.csv") for part in ("data", "truth", "root_causes")
    )
    normal = normal.filter(like="|latency").dropna(axis=1, thresh=5)
    edges, known = edges[edges.isin(list(normal)).all(axis=1)], known[known.symptom.str.endswith("latency")]
    for graph, result in (("given", cv.fit(normal, edges)), ("learned", cv.learn(normal))):
        ranks, candidates = [], 0
        for file, service, symptom in known[["file", "root_cause", "symptom"]].values:
            causes = result.explain(folder / "petshop" / file, symptom).causes
            named = list(causes.column)
            candidates += any(f"{service}|latency" in others.split(", ") for others in causes.candidates[:1])
            ranks.append(named.index(f"{service}|latency") + 1 if f"{service}|latency" in named else None)
        print(f"petshop, {graph}: first in {ranks.count(1)} of {len(ranks)}, its candidate in {candidates}; {ranks}")


def services(folder):
    """Metrics once a second, with no time column and no target."""
    for fault in sorted(path.parent for path in Path(folder).glob("*/anomalous.csv")):
        normal = pd.read_csv(fault / "data.csv")
        varying = normal.loc[:, normal.nunique() > 1]
        copies = list(varying.columns[np.triu(varying.corr().abs() > 1 - 1e-9, 1).any(axis=0)])  # learn refuses them
        result = cv.learn(normal, mechanism="linear", hidden="off", continuous="*", ignore=copies)
        named, true = (
            list(result.explain(fault / "anomalous.csv").causes.column),
            pd.read_csv(fault / "root_causes.csv"),
        )
        rank = named.index(true.root_cause[0]) + 1 if true.root_cause[0] in named else None
        print(f"{fault.name}: rank {rank} of {len(named)}, after {named[: (rank or 2) - 1]}")


def wide():
    """The whole command, for the column with the most ancestors."""
    for system in ("linear, normal noise", "curves"):
        normal, edges, _ = cases(system, 0, ["two levels"], nodes=100)
        graph = nx.DiGraph(edges.values.tolist())
        target = max(graph, key=lambda node: len(nx.ancestors(graph, node)))
        new = normal.assign(
            **{node: normal[node] + normal[node].std() for node in sorted(nx.ancestors(graph, target))[:3]}
        )
        with tempfile.TemporaryDirectory() as folder:
            cv.fit(normal, edges).save(f"{folder}/result.json")
            new.to_csv(f"{folder}/new.csv", index=False)
            for more in ([], ["--row", "1"]):
                before = resource.getrusage(resource.RUSAGE_CHILDREN)
                command = [
                    Path(sys.executable).with_name("causalvae"),
                    "explain",
                    "result.json",
                    "new.csv",
                    target,
                    *more,
                ]
                subprocess.run(command, cwd=folder, capture_output=True, check=True)
                after = resource.getrusage(resource.RUSAGE_CHILDREN)
                print(system, more, f"{sum(after[:2]) - sum(before[:2]):.1f} s, at most {after.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (simulations, faults, arrows, incidents, services, wide)}
    studies[sys.argv[1]](*sys.argv[2:])
