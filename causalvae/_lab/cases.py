"""What a benchmark runs on: simulations, bundled data and folders, spelled `NAME:key=value,key=value`."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from causalvae import datasets
from causalvae._data.read.inputs import read_frame
from causalvae._errors import InputError, unknown_name
from causalvae._lab.recipe import Recipe
from causalvae._lab.simulation import DATA, HIDDEN, OPTIONS, SHIFTS, TRUTH, draw, simulate
from causalvae._queries.new_rows import READING_OPTIONS
from causalvae._settings import Settings

_PAPER = {"rows": 5000, "edges_per_node": 1.5, "units": "raw"}
_SERIES = {"nodes": 10, "edges_per_node": 1.5, "lags": 3}
_SITES = {"rows": 2000, "domains": 5}
_BLOCKS = {"rows": 2000, "nodes": 8, "edges_per_node": 1.5, "blocks": 8}
# Options of `simulate`; any can be added or changed after a colon.
SIMULATIONS: dict[str, dict[str, Any]] = {
    "gauss": {},
    "gauss100": {"nodes": 100},
    "nongauss": {"noise": "mixed"},
    "skewed": {"skewed": 1.0},
    "gp": {"mechanism": "gp"},
    "mlp": {"mechanism": "mlp"},
    "noise": {"edges_per_node": 0, "noise": "mixed"},
    "scale-free": {"graph": "scale-free"},
    "dense": {"edges_per_node": 4},
    "few-rows": {"rows": 100},
    "heavy-tails": {"noise": "student"},
    "outliers": {"outliers": 0.01},
    "heteroscedastic": {"heteroscedastic": 1.0},
    "faint": {"rows": 2000, "nodes": 15, "effect_size": 0.2, "noise": "mixed", "skewed": 0.3},
    "gaps": {"missing": 0.15},
    "mixed": {"rows": 2000, "categorical": 0.4, "missing": 0.05},
    "domains": _SITES,
    "domains-bent": _SITES | {"shifts": ["mean", "scale", "reading", "bent"], "noise": "exponential"},
    "modalities": {"rows": 2000, "nodes": 24, "modalities": 4},
    "blocks": _BLOCKS,
    "blocks-sites": _BLOCKS | {"domains": 4},
    "blocks-partial": _BLOCKS | {"domains": 4, "modalities": 8, "absent": 0.3},
    "hidden-few": {"rows": 2000, "edges_per_node": 1.5, "hidden": 3},
    "hidden-wide": {"rows": 2000, "edges_per_node": 1.5, "nodes": 40, "wide": 2},
    "hidden-curved": {"rows": 2000, "edges_per_node": 1.5, "wide": 2, "mechanism": "gp"},
    "readings": {"rows": 4000, "edges_per_node": 1.5, "reading_noise": 0.3},
    "questionnaire": {"rows": 1500, "edges_per_node": 1.5, "nodes": 26, "traits": 4},
    "series": _SERIES,
    "series-curved": _SERIES | {"mechanism": "gp"},
    "series50": _SERIES | {"nodes": 50, "rows": 500},
    "seasonal": _SERIES | {"seasonal": 1.0},
    "walks": _SERIES | {"rows": 500, "walks": 1.0, "edges_per_node": 0},
    "panel": _SERIES | {"rows": 1800, "lags": 1, "subjects": 300},
    "clusters": {"nodes": 15, "rows": 1500, "edges_per_node": 1.5, "subjects": 60},
    "paper-linear": _PAPER,
    "paper-cos": _PAPER | {"mechanism": "paper-cos"},
    "paper-sin": _PAPER | {"mechanism": "paper-sin"},
}
LEARN_OPTIONS = tuple(field.name for field in fields(Settings) if field.name not in ("method", "seed"))


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """A key that is repeated, or whose value has several parts joined by +, gives a list."""
    name, colon, rest = spec.rpartition(":")
    if not colon or "=" not in rest:
        return spec, {}
    gathered: dict[str, list[Any]] = {}
    for item in rest.split(","):
        key, equals, text = item.partition("=")
        if not equals:
            raise InputError(f"Cannot read {item!r} in {spec!r}. Write options as NAME:key=value,key=value.")
        key = key.strip().replace("-", "_")
        gathered.setdefault(key, []).extend([text] if key == "label" else map(_typed, text.split("+")))
    return name, {key: values[0] if len(values) == 1 else values for key, values in gathered.items()}


def _typed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The parts of a list-valued option; `none` is the empty list."""
    return () if value == "none" else tuple(value) if isinstance(value, list) else (value,)


def check_keys(options: Collection[str], known: Collection[str], owner: str) -> None:
    for key in options:
        if key not in known:
            raise InputError(f"In {owner!r}: {unknown_name('option', key, known)}")


@dataclass(frozen=True, eq=False)
class Sampled:
    data: pd.DataFrame
    truth: Any  # anything that `evaluate` reads
    options: dict[str, Any]  # of `learn`: the domain column, the modalities, …
    shifts: pd.DataFrame | None = None
    hidden: pd.DataFrame | None = None  # each hidden cause's columns


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    origin: str  # changes whenever the data do, so that an old result is not taken for it
    load: Callable[[], Sampled]  # called in the worker


def find_cases(specs: Iterable[str], draws: int) -> list[Case]:
    """A later spec replaces an earlier one of the same family, so one family of a folder can be given options."""
    found = {(case.family, case.name): case for spec in specs for case in _cases_of(spec, draws)}
    return list(found.values())


def _cases_of(spec: str, draws: int) -> list[Case]:
    name, options = parse_spec(spec)
    label = options.pop("label", None)
    if Path(name).is_dir() and (tables := sorted(Path(name).rglob(DATA))):
        return [_folder_case(table.parent, Path(name), label, options) for table in tables]
    if name in SIMULATIONS:
        recipes = [_recipe(SIMULATIONS[name] | options, number, spec) for number in range(draws)]
        return [Case(label or spec, str(one.seed), repr(one), partial(_simulated, one)) for one in recipes]
    if name in datasets.names():
        if datasets.load(name).truth is None:
            raise InputError(f"The data set {name!r} has no reference graph to score against. Choose another.")
        return [Case(label or spec, "0", spec, partial(_bundled, name, _learn_options(options, spec)))]
    if Path(name).exists():
        raise InputError(f"{name} holds no case. Give a folder that has {DATA} and {TRUTH} in it or below it.")
    raise unknown_name("simulation, data set or folder", name, [*SIMULATIONS, *datasets.names()])


def _recipe(options: dict[str, Any], number: int, spec: str) -> Recipe:
    defaults = simulate.__kwdefaults__ or {}
    check_keys(options, defaults, spec)
    if "shifts" in options:
        options = options | {"shifts": as_tuple(options["shifts"])}
    first = Recipe(**defaults | options)
    return replace(first, seed=first.seed + number)


def _learn_options(options: dict[str, Any], owner: str) -> dict[str, Any]:
    check_keys(options, LEARN_OPTIONS, owner)
    Settings(**options)
    return options


def _folder_case(folder: Path, root: Path, label: str | None, given: dict[str, Any]) -> Case:
    """`FAMILY/CASE/data.csv`. A case that is named itself is a family of its own, unless its name is a number."""
    if not (folder / TRUTH).is_file():
        raise InputError(f"{folder} has {DATA} but no {TRUTH}. Add the true edges, or move the case away.")
    alone, folder = folder == root, folder.resolve()
    family = folder if alone and not folder.name.isdigit() else folder.parent
    options = _learn_options(_saved_options(family) | _saved_options(folder) | given, str(folder))
    digest = hashlib.sha256(json.dumps(options, sort_keys=True).encode())
    for name in (DATA, TRUTH, *([HIDDEN] if (folder / HIDDEN).is_file() else [])):
        digest.update((folder / name).read_bytes())
    return Case(label or family.name, folder.name, digest.hexdigest(), partial(_from_folder, folder, options))


def _saved_options(folder: Path) -> dict[str, Any]:
    path = folder / OPTIONS
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (TypeError, ValueError):
        raise InputError(f'Cannot read {path}. It should hold options of learn, as in {{"domain": "site"}}.') from None


def _simulated(recipe: Recipe) -> Sampled:
    simulation = draw(recipe)
    shifts = simulation.shifts if recipe.domains > 1 else None
    hidden = simulation.hidden if len(simulation.hidden) else None
    return Sampled(simulation.data, simulation.truth, simulation.options, shifts, hidden)


def _bundled(name: str, options: dict[str, Any]) -> Sampled:
    dataset = datasets.load(name)
    return Sampled(dataset.data, dataset.truth, ({"domain": dataset.domain} if dataset.domain else {}) | options)


def _from_folder(folder: Path, options: dict[str, Any]) -> Sampled:
    shifts, hidden = (
        pd.read_csv(path, dtype=str, keep_default_na=False) if path.is_file() else None
        for path in (folder / SHIFTS, folder / HIDDEN)
    )
    if hidden is not None and not {"hidden", "column"} <= set(hidden):
        raise InputError(f"{folder / HIDDEN} needs the header hidden,column. Add it, or move the file away.")
    rest = {key: value for key, value in options.items() if key not in READING_OPTIONS}
    return Sampled(read_frame(folder / DATA, Settings(**options)), folder / TRUTH, rest, shifts, hidden)
