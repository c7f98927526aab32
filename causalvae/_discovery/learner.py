"""The default learner: a list of stages over one state. docs/method.md describes them in the same order."""

from dataclasses import replace

from causalvae._data.table import Table
from causalvae._data.time.dependence import with_dependent_rows
from causalvae._data.time.factor_errors import with_factor_errors
from causalvae._data.time.slow_causes import with_slow_causes
from causalvae._discovery.codes.denoising import without_noise
from causalvae._discovery.directions.fading_links import fading_links
from causalvae._discovery.directions.turning import likelier_arrows
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.stages import domains, finish, hidden_causes, local_search, order_search, regimes, training
from causalvae._discovery.stages.parts import learn_by_parts
from causalvae._discovery.state import Stage, State, run_stages
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.record import Fit

STAGES = (
    Stage("align", domains.align, "Aligning the domains", after_stop=True),
    Stage("dominant-causes", hidden_causes.dominant_causes, "Looking for hidden causes"),
    Stage("lines", order_search.lines, "Searching for edges", after_stop=True),
    Stage("curves", order_search.curves, "Looking for curves"),
    Stage("wide-causes", hidden_causes.wide_causes, "Looking for hidden causes"),
    Stage("train", training.train, "Training", after_stop=True),
    Stage("absent-blocks", local_search.across_absent_blocks, "Refining the edges"),
    Stage("joint-causes", local_search.joint_causes, "Refining the edges"),
    Stage("hill-climb", local_search.climb, "Refining the edges"),
    Stage("unscreened-causes", local_search.unscreened_causes, "Refining the edges"),
    Stage("hidden-causes", hidden_causes.hidden_causes, "Looking for hidden causes"),
    Stage("all-rows", order_search.on_all_rows, "Refitting on all rows"),
    Stage("faint-edges", order_search.faint_edges, "Looking for faint edges"),
    Stage("opposite-slopes", regimes.opposite_slopes, "Comparing the domains"),
    Stage("orient", finish.best_equivalent, "Orienting the edges"),
    Stage("prune", finish.prune, "Orienting the edges", after_stop=True),
    Stage("likelier-arrows", likelier_arrows, "Weighing the arrows", after_stop=True),
    Stage("fading-links", fading_links, "Looking for faint edges"),
)
# For series, once the parts are joined: each lowers the chances of the links for which a hidden cause could account.
DOUBTS = {"factor-errors": with_factor_errors, "slow-causes": with_slow_causes}


def learn_dag_gnn(table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor) -> Fit:
    training.check_device(settings)

    def learn_part(part: Table, known: Constraints) -> Fit:
        return finish.as_fit(run_stages(STAGES, State.of(part, len(table.nodes), known, settings, monitor)))

    denoised, as_read = without_noise(table, constraints, settings, monitor)
    fit = as_read(learn_by_parts(learn_part, denoised, constraints, settings, monitor))
    if table.dependent_rows:
        fit = replace(fit, graph=with_dependent_rows(table, fit.graph, constraints.required))
    is_series = table.step_of_row is not None and table.subject_of_row is None
    for name, doubted in DOUBTS.items() if is_series and settings.hidden_count != 0 else ():
        if name not in settings.without and not monitor.should_stop():
            graph, notes = doubted(table, fit.graph, constraints.required)
            fit = replace(fit, graph=graph, notes=(*fit.notes, *notes))
    return fit
