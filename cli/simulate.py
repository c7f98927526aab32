"""`causalvae simulate`."""

from pathlib import Path
from typing import Annotated, Any

from causalvae._errors import InputError

from .options import Seed, option

EXAMPLES = """
causalvae simulate -o case
causalvae simulate -o case --nodes 50 --graph scale-free --mechanism gp --noise student
causalvae simulate -o case --domains 5 --shifts mean --shifts bent --noise exponential
causalvae simulate -o case --nodes 24 --modalities 4 --mechanism mlp
causalvae simulate -o case --nodes 8 --blocks 6 --width 50
causalvae simulate -o case --nodes 40 --wide 2 --hidden 3 --reading-noise 0.2
causalvae simulate -o case --nodes 10 --lags 3 --seasonal 0.5
"""

_GRAPH, _MESS, _GROUPS = "Graph and mechanisms", "Awkward readings (all default to 0)", "Domains and modalities"
_UNSEEN, _TIME = "Hidden causes", "Time and subjects"


def _count(name: str, help: str, panel: str) -> Any:
    return option(name, metavar="N", help=help, panel=panel)


def _number(name: str, help: str, panel: str) -> Any:
    return option(name, metavar="X", help=help, panel=panel)


def _name(name: str, help: str, panel: str) -> Any:
    return option(name, metavar="NAME", help=help, panel=panel)


def simulate(
    folder: Annotated[
        Path, option("--output", "-o", metavar="FOLDER", help="Where data.csv and truth.csv go (default: here).")
    ] = Path(),
    overwrite: Annotated[bool, option("--overwrite", help="Replace a case that is already in the folder.")] = False,
    seed: Seed = 0,
    nodes: Annotated[int | None, _count("--nodes", "Columns (default 20).", _GRAPH)] = None,
    rows: Annotated[int | None, _count("--rows", "Rows (default 1000).", _GRAPH)] = None,
    edges_per_node: Annotated[float | None, _number("--edges-per-node", "Default 2.", _GRAPH)] = None,
    graph: Annotated[str | None, _name("--graph", "erdos-renyi (default) or scale-free.", _GRAPH)] = None,
    mechanism: Annotated[
        str | None, _name("--mechanism", "linear (default), paper-cos, paper-sin, gp or mlp.", _GRAPH)
    ] = None,
    noise: Annotated[
        str | None,
        _name("--noise", "gauss (default), uniform, laplace, exponential, gumbel, student or mixed.", _GRAPH),
    ] = None,
    units: Annotated[
        str | None, _name("--units", "arbitrary (default), standard, or raw, whose variances reveal the order.", _GRAPH)
    ] = None,
    effect_size: Annotated[
        float | None, _number("--effect-size", "Multiplies every effect (default 1).", _GRAPH)
    ] = None,
    heteroscedastic: Annotated[
        float | None,
        _number("--heteroscedastic", "The noise's spread runs from exp(-X) to exp(X) along a cause.", _MESS),
    ] = None,
    skewed: Annotated[float | None, _number("--skewed", "Share of columns read through a monotone map.", _MESS)] = None,
    outliers: Annotated[float | None, _number("--outliers", "Share of readings that are far off.", _MESS)] = None,
    categorical: Annotated[float | None, _number("--categorical", "Share of nodes that are categories.", _MESS)] = None,
    missing: Annotated[float | None, _number("--missing", "Share of cells left empty.", _MESS)] = None,
    reading_noise: Annotated[
        float | None, _number("--reading-noise", "Noise is from X/2 to X of each number's variance.", _MESS)
    ] = None,
    hidden: Annotated[int | None, _count("--hidden", "Hidden causes of two to five columns each.", _UNSEEN)] = None,
    wide: Annotated[int | None, _count("--wide", "Hidden causes of half of the columns or more.", _UNSEEN)] = None,
    traits: Annotated[int | None, _count("--traits", "Hidden nodes of the graph, behind ratings.", _UNSEEN)] = None,
    ratings: Annotated[int | None, _count("--ratings", "Columns that rate each trait (default 5).", _UNSEEN)] = None,
    lags: Annotated[int | None, _count("--lags", "Make a series whose edges take up to N steps.", _TIME)] = None,
    subjects: Annotated[int | None, _count("--subjects", "Split the rows among subjects.", _TIME)] = None,
    seasonal: Annotated[float | None, _number("--seasonal", "Share of columns with trend and cycles.", _TIME)] = None,
    walks: Annotated[float | None, _number("--walks", "Share of columns that wander.", _TIME)] = None,
    domains: Annotated[int | None, _count("--domains", "Split the rows among shifted domains.", _GROUPS)] = None,
    shifts: Annotated[
        list[str] | None,
        _name("--shifts", "mean, scale, reading (the defaults), skew, slope or bent. Repeatable.", _GROUPS),
    ] = None,
    shifted: Annotated[
        float | None, _number("--shifted", "Share of nodes that each shift hits in a domain (default 0.1).", _GROUPS)
    ] = None,
    modalities: Annotated[int | None, _count("--modalities", "Split the nodes into modalities.", _GROUPS)] = None,
    absent: Annotated[
        float | None, _number("--absent", "Share of modalities that a row lacks (default 0.4).", _GROUPS)
    ] = None,
    blocks: Annotated[int | None, _count("--blocks", "Nodes that are seen only as wide blocks.", _GROUPS)] = None,
    width: Annotated[int | None, _count("--width", "Columns of each such block (default 18).", _GROUPS)] = None,
) -> None:
    """Draw a table from a random causal graph, and write it with the truth."""
    options = {name: value for name, value in locals().items() if value is not None}
    del options["folder"], options["overwrite"]
    for name, needed in (("shifts", "domains"), ("shifted", "domains"), ("absent", "modalities")):
        if name in options and options.get(needed, 1) == 1:
            raise InputError(f"--{name} applies only with {needed}. Add --{needed} 3, or drop it.")
    for name, needed in (("ratings", "traits"), ("width", "blocks")):
        if name in options and not options.get(needed):
            raise InputError(f"--{name} applies only with {needed}. Add --{needed} 3, or drop it.")

    from causalvae._lab import simulation

    from .console import err

    simulation.check_folder(folder, overwrite)
    case = simulation.simulate(**options)
    written = simulation.write_case(case, folder)
    err.print(f"Wrote {', '.join(map(str, written))}: {len(case.data):,} rows, {len(case.truth):,} true edges.")
