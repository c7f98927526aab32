"""What each part of the model of wide blocks adds, and how other ways do on the same tables.

python docs/studies/blocks.py    # needs flopsearch
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import silu, softplus

import causalvae as cv
from causalvae._lab.cases import Sampled
from causalvae._lab.methods import STEPS, as_matrix, flop
from causalvae._run import run
from causalvae._settings import Settings
from causalvae.dann import reversal_weight, reverse_gradient

DRAWS, NEW = 10, "d4"
MODELS = {
    "default": {},
    "no training": {"without": ("codes", "train"), "mechanism": "linear"},
    "no adaptation": {"adaptors": False},
    "no certainty": {"without": ("certainty",)},
}


def code_error(codes, truth):
    """The share of a node's variance that no line through its code explains."""
    errors = []
    for node in truth:
        own = codes.filter(regex=rf"^{node}(\[|$)").dropna()
        design, target = np.column_stack([np.ones(len(own)), own]), truth.loc[own.index, node]
        errors.append(np.linalg.lstsq(design, target)[1][0] / len(own) / target.var(ddof=0))
    return np.mean(errors)


def filling(result, data, complete, nodes):
    """Of 90% intervals, and the share of filled cells that grow surer when each row loses one more block."""
    filled, spread = (own[spread_columns(data)] for own in result.impute(data, uncertainty=True))
    gaps, fewer = data[filled.columns].isna().to_numpy(), data.copy()
    for row, node in enumerate(np.random.default_rng(0).choice(nodes, len(data))):
        fewer.iloc[row, fewer.columns.str.startswith(f"{node}_")] = np.nan
    wider = result.impute(fewer, uncertainty=True)[1][filled.columns]
    inside = (filled - complete[filled.columns]).abs() < 1.645 * spread
    return {"coverage": inside.to_numpy()[gaps].mean(), "vrr": (wider < spread - 1e-9).to_numpy()[gaps].mean()}


def spread_columns(data):
    return data.columns.drop("domain")


def by_reversed_gradient(old, new, nodes, steps=300):
    """`new` as if read in the first domain: by a linear adaptor for each block, trained against a domain classifier."""
    torch.manual_seed(0)
    home, new = old[old.domain == "d0"], new.copy()
    blocks = [[own.filter(like=f"{node}_").dropna() for node in nodes] for own in (home, new)]
    source, target = ([torch.tensor(((b - b.mean()) / b.std()).to_numpy()).float() for b in own] for own in blocks)
    count, width = len(nodes), source[0].shape[1]
    whitening = torch.stack([torch.linalg.cholesky((s.T.cov() + 0.03 * torch.eye(width)).inverse()) for s in source])
    shift = torch.zeros(count, width, width, requires_grad=True)
    layers = [
        (size * torch.randn(count, *shape)).requires_grad_() for size, shape in [(0.25, (width, 64)), (0.1, (64, 1))]
    ]
    optimiser = torch.optim.Adam([{"params": [shift], "lr": 3e-3}, {"params": layers, "lr": 1e-2}], betas=(0.5, 0.99))
    for step in range(steps):
        ours, theirs = (torch.stack([b[torch.randint(len(b), (128,))] for b in own]) for own in (source, target))
        theirs = reverse_gradient(theirs + theirs @ shift, reversal_weight(step / steps))
        logits = silu(torch.cat([ours, theirs], 1) @ whitening @ layers[0]) @ layers[1]
        loss = (softplus(logits[:, :128]) + softplus(-logits[:, 128:])).mean(1).sum() + 0.05 * (shift**2).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    for usual, block, rows, own in zip(*blocks, target, shift.detach(), strict=True):
        new.loc[block.index, block.columns] = (rows + rows @ own).numpy() * usual.std().values + usual.mean().values
    return new


def by_flop(sampled, step):
    frame = as_matrix(STEPS[step](sampled))
    return pd.DataFrame(flop(frame.to_numpy(), 0), frame.columns, frame.columns)


def over_all_columns(sampled, nodes):
    """Two blocks are linked, with no direction, where any two of their columns are."""
    frame = as_matrix(STEPS["standardize-within"](replace(sampled, options={"domain": "domain"})))
    member = np.array([frame.columns.str.startswith(f"{node}_") for node in nodes], int)
    counts = member @ flop(frame.to_numpy(), 0, restarts=0) @ member.T
    return pd.DataFrame((counts + counts.T > 0) & ~np.eye(len(nodes), dtype=bool), nodes, nodes)


def graph_figures(graph, truth):
    found = cv.evaluate(graph, truth)
    return {"shd": found.shd_cpdag, "f1": found.f1_links}


rows = []
for seed in range(100, 100 + DRAWS):
    case = cv.simulate(nodes=8, blocks=8, edges_per_node=1.5, rows=2500, domains=5, modalities=8, absent=0.3, seed=seed)
    old, new, nodes = case.data[case.data.domain != NEW], case.data[case.data.domain == NEW], list(case.codes)
    for name, ablation in MODELS.items():
        result = run(old, Settings(**case.options), ablation=ablation, with_summaries=False)
        unseen = result.codes(new, domain="d0" if name == "no adaptation" else NEW)
        figures = {"error": code_error(result.codes(old), case.codes), "unseen": code_error(unseen, case.codes)}
        figures |= filling(result, old[::10], case.complete[: len(old) : 10], nodes)
        rows.append({"model": name, **graph_figures(result, case.truth), **figures})
        if name == "default":
            adapted = result.codes(by_reversed_gradient(old, new, nodes), domain="d0")
            rows.append({"model": "reversed gradient", "unseen": code_error(adapted, case.codes)})
    sampled = Sampled(old, case.truth, case.options)
    graphs = {step: by_flop(sampled, step) for step in ("components", "canonical")}
    graphs["all columns"] = over_all_columns(sampled, nodes)
    rows += [{"model": f"{name}, FLOP", **graph_figures(graph, case.truth)} for name, graph in graphs.items()]
    by_model = pd.DataFrame(rows).groupby("model", sort=False)
    print(f"Means of {seed - 99}\n{by_model.mean().round(3)}\nStandard errors\n{by_model.sem().round(3)}", flush=True)
