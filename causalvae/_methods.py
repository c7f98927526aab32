"""The four learners behind one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any

from causalvae._daggnn.settings import DagGnnSettings
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.fit import Fit
from causalvae._learners.monitor import Monitor
from causalvae._published.settings import DagGnn2019Settings, NotearsMlpSettings, NotearsSettings
from causalvae._settings import Settings
from causalvae._table.table import Table

# Each learner is imported when it runs, since each loads heavy libraries of its own.
_LEARNERS: dict[str, tuple[str, str, Any]] = {
    "dag-gnn": ("causalvae._daggnn.learner", "learn_dag_gnn", DagGnnSettings),
    "dag-gnn-2019": ("causalvae._published.dag_gnn_2019", "learn_dag_gnn_2019", DagGnn2019Settings),
    "notears": ("causalvae._published.notears", "learn_notears", NotearsSettings),
    "notears-mlp": ("causalvae._published.notears_mlp", "learn_notears_mlp", NotearsMlpSettings),
}


@dataclass(frozen=True)
class Method:
    """A learner with its own settings. It can be sent to another process."""

    name: str
    settings: Any

    @classmethod
    def of(cls, settings: Settings, ablation: Mapping[str, Any] | None = None) -> "Method":
        own = _LEARNERS[settings.method][2]
        given = {field.name: getattr(settings, field.name, None) for field in fields(own)}
        chosen = own(**{name: value for name, value in given.items() if value is not None})
        return cls(settings.method, replace(chosen, **(ablation or {})))

    def learner(self) -> Callable[[Table, Constraints, Any, Monitor], Fit]:
        module, function, _ = _LEARNERS[self.name]
        return getattr(import_module(module), function)

    def fit(self, table: Table, constraints: Constraints, monitor: Monitor) -> Fit:
        return self.learner()(table, constraints, self.settings, monitor)
