"""Learn a causal graph from a table.

The names in `__all__` are the public interface. Each is imported on first use, so `--help` loads no heavy library.
"""

from importlib import import_module
from typing import Any

_HOME_OF = {
    "Evaluation": "causalvae._metrics.evaluation",
    "evaluate": "causalvae._metrics.evaluation",
    "learn": "causalvae._learn",
    "DagGnn": "causalvae._estimators",
    "DagGnn2019": "causalvae._estimators",
    "Notears": "causalvae._estimators",
    "NotearsMlp": "causalvae._estimators",
    "Simulation": "causalvae._simulate.simulation",
    "simulate": "causalvae._simulate.simulation",
    "CmlClassifier": "causalvae.cml._classifier",
    "DannClassifier": "causalvae.dann._classifier",
    "Effect": "causalvae._effects.effect",
    "InputError": "causalvae._errors",
    "Result": "causalvae._result.result",
    "load": "causalvae._result.result",
}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'causalvae' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
