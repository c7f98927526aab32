"""What each stage of the default learner earns: the table under "What each stage adds" in benchmark.md.

python docs/studies/stages.py [CASE]...
"""

import logging
import sys
from collections import Counter

import causalvae as cv
from causalvae._discovery.learner import STAGES
from causalvae._lab.cases import SIMULATIONS
from causalvae._run import run
from causalvae._settings import Settings

DRAWS = 3
CASES = "gp mlp nongauss faint mixed domains-bent modalities hidden-few hidden-wide hidden-curved"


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
    found = cv.evaluate(result, simulation.truth)
    return (found.shd + found.shd_strict) / 2


def main():
    log, changes = logging.getLogger("causalvae.stages"), Changes()
    log.setLevel(logging.INFO)
    log.addHandler(changes)
    for name in sys.argv[1:] or CASES.split():
        whole, more = 0.0, Counter()
        for seed in range(DRAWS):
            simulation = cv.simulate(seed=seed, **SIMULATIONS[name])
            changes.edges.clear()
            whole += (own := errors(simulation)) / DRAWS
            # A stage that changed no edge is not left out in turn, and nothing could follow without the first search.
            for stage in [stage.name for stage in STAGES if changes.edges[stage.name] and stage.name != "lines"]:
                more[stage] += (errors(simulation, (stage,)) - own) / DRAWS
        print(f"{name}: {whole:.1f};", *(f"{stage} {size:+.1f}" for stage, size in more.items()), flush=True)


if __name__ == "__main__":
    main()
