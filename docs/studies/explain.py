"""How often `explain` names the column that changed, and how often it names one when none did.

python docs/studies/explain.py simulations [FIRST_SEED SEEDS]
python docs/studies/explain.py faults [FIRST_SEED SEEDS]
python docs/studies/explain.py incidents FOLDER       with petshop/, shop/ and supply-chain/
python docs/studies/explain.py services FOLDER        with a folder for each of RCD's faults in the sock shop
python docs/studies/explain.py dowhy PYTHON           an interpreter that has DoWhy
python docs/studies/explain.py wide
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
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
SHOP_OMISSIONS = ["Operational Cost", "Revenue"]  # Profit is their exact difference, which learn refuses
DOWHY = """
import json, sys, time, networkx as nx, numpy as np, pandas as pd
from dowhy import gcm
gcm.config.disable_progress_bars(); gcm.config.set_default_n_jobs(1); np.random.seed(0)
old, new, edges = (pd.read_csv(f"{sys.argv[1]}/{name}.csv") for name in ("old", "new", "edges"))
graph, started = nx.DiGraph(edges.values.tolist()), time.process_time()
graph.add_node(sys.argv[2])
model = gcm.ProbabilisticCausalModel(graph.subgraph(nx.ancestors(graph, sys.argv[2]) | {sys.argv[2]}).copy())
gcm.auto.assign_causal_mechanisms(model, old)
change = lambda before, after: after.mean() - before.mean()
shares = gcm.distribution_change(model, old, new, sys.argv[2], difference_estimation_func=change)
print(json.dumps([max(shares, key=lambda node: abs(shares[node])), time.process_time() - started]))
"""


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
            candidates += f"{service}|latency" in causes.candidates[0].split(", ")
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


def dowhy(python):
    """Both fit the true graph and share out the change in the mean, on one core, timed without imports."""
    for seed, system in enumerate(list(SYSTEMS)[:3]):
        normal, edges, found = cases(system, seed, ["one level", "two levels"], nodes=8)
        for _, new, changed, target in found[::REPEATS]:
            cv.fit(normal[:100], edges)  # loads the libraries
            started = time.process_time()
            named = list(cv.fit(normal, edges).explain(new, target).causes.column)
            seconds = time.process_time() - started
            with tempfile.TemporaryDirectory() as folder:
                for name, frame in (("old", normal), ("new", new), ("edges", edges)):
                    frame.to_csv(f"{folder}/{name}.csv", index=False)
                done = subprocess.run([python, "-c", DOWHY, folder, target], capture_output=True, text=True, check=True)
            first, theirs = json.loads(done.stdout)
            print(
                f"{system}: ours {named[0] in changed} in {seconds:.2f} s, DoWhy {first in changed} in {theirs:.1f} s",
                flush=True,
            )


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
    studies = {study.__name__: study for study in (simulations, faults, incidents, services, dowhy, wide)}
    studies[sys.argv[1]](*sys.argv[2:])
