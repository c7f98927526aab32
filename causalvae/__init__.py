"""Learn a causal graph from a table.

The names in `__all__` are the public interface. Each is imported on first use, so `--help` loads no heavy library.
"""

from causalvae._lazy import lazy_names

_HOME_OF = {
    "Evaluation": "causalvae._lab.evaluation",
    "evaluate": "causalvae._lab.evaluation",
    "fit": "causalvae._learn",
    "learn": "causalvae._learn",
    "DagGnn": "causalvae._estimators",
    "DagGnn2019": "causalvae._estimators",
    "Notears": "causalvae._estimators",
    "NotearsMlp": "causalvae._estimators",
    "Simulation": "causalvae._lab.simulation",
    "simulate": "causalvae._lab.simulation",
    "CmlClassifier": "causalvae.cml._classifier",
    "DannClassifier": "causalvae.dann._classifier",
    "Drivers": "causalvae._io.pages.drivers",
    "Effect": "causalvae._effect",
    "Explanation": "causalvae._io.pages.explanation",
    "InputError": "causalvae._errors",
    "Result": "causalvae._result",
    "load": "causalvae._result",
}

__all__ = sorted(_HOME_OF)
__getattr__, __dir__ = lazy_names(__name__, _HOME_OF)
