"""What any method has to beat."""

import numpy as np

MOST_LASSO_STEPS = 100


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
