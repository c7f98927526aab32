# What editors and type checkers see of the names that __init__.py imports on first use.

from causalvae._errors import InputError
from causalvae._estimators import DagGnn, DagGnn2019, Notears, NotearsMlp
from causalvae._lab.evaluation import Evaluation, evaluate
from causalvae._lab.simulation import Simulation, simulate
from causalvae._learn import learn
from causalvae._queries.effect import Effect
from causalvae._result import Result, load
from causalvae.cml._classifier import CmlClassifier
from causalvae.dann._classifier import DannClassifier

__all__ = [
    "CmlClassifier",
    "DagGnn",
    "DagGnn2019",
    "DannClassifier",
    "Effect",
    "Evaluation",
    "InputError",
    "Notears",
    "NotearsMlp",
    "Result",
    "Simulation",
    "evaluate",
    "learn",
    "load",
    "simulate",
]
