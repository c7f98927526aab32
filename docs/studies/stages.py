"""What each stage of the default learner earns: the table under "What each stage adds" in benchmark.md."""

import logging
import time
from collections import Counter

import causalvae as cv
from causalvae._discovery.learner import STAGES
from causalvae._run import run
from causalvae._settings import Settings

DRAWS = 2
CASES = {
    "curves": {"mechanism": "gp"},
    "interactions": {"mechanism": "mlp"},
    "categories": {"categorical": 0.6},
    "domains": {"domains": 3, "shifted": 0.3},
    "modalities": {"modalities": 3},
    "narrow causes": {"hidden": 2, "edges_per_node": 1.2},
    "a wide cause": {"wide": 1},
}


class Changes(logging.Handler):
    """Counts the edges that each stage changed."""

    def __init__(self):
        super().__init__()
        self.edges = Counter()

    def emit(self, record):
        stage, _, edges = record.args
        self.edges[stage] += edges


def errors(simulation, without=()):
    result = run(simulation.data, Settings(**simulation.options), ablation={"without": without}, with_summaries=False)
    return cv.evaluate(result, simulation.truth).shd


def main():
    log, changes = logging.getLogger("causalvae.stages"), Changes()
    log.setLevel(logging.INFO)
    log.addHandler(changes)
    for name, recipe in CASES.items():
        whole, more, seconds = 0.0, Counter(), 0.0
        for seed in range(DRAWS):
            simulation, started = cv.simulate(nodes=12, rows=1000, seed=seed, **recipe), time.process_time()
            changes.edges.clear()
            whole += (own := errors(simulation)) / DRAWS
            seconds += (time.process_time() - started) / DRAWS
            # A stage that changed no edge is not left out in turn, and nothing could follow without the first search.
            for stage in [stage.name for stage in STAGES if changes.edges[stage.name] and stage.name != "lines"]:
                more[stage] += (errors(simulation, (stage,)) - own) / DRAWS
        print(f"{name}: {whole:.1f} in {seconds:.1f} s;", *(f"{k} {v:+.1f}" for k, v in more.items()), flush=True)


if __name__ == "__main__":
    main()
