"""Other packages' methods at their own defaults. Each takes rows × columns and a seed, and returns an adjacency matrix.

Some of them change the process (the root logger, torch's default dtype, global seeds), so each package gets worker
processes of its own.
"""

from typing import Any

import numpy as np


def flop(x: np.ndarray, seed: int, restarts: int = 20, penalty: float = 2.0) -> np.ndarray:
    """FLOP takes no seed. It returns an equivalence class, with undirected edges in both directions."""
    import flopsearch

    return np.asarray(flopsearch.flop(x, penalty, restarts=restarts)) != 0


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


def _learned(learner: Any, x: np.ndarray) -> np.ndarray:
    learner.learn(x)
    return np.asarray(learner.causal_matrix) != 0
