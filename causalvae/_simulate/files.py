"""A simulation as a folder, in the form that `benchmark` reads."""

import json
from pathlib import Path

from causalvae._errors import InputError
from causalvae._export.files import write_atomically
from causalvae._simulate.simulation import Simulation

DATA, TRUTH, SHIFTS, OPTIONS = "data.csv", "truth.csv", "shifts.csv", "options.json"


def check_folder(folder: Path, overwrite: bool) -> None:
    """The names are fixed and common, so a file that is there may well be the user's own data."""
    for name in (DATA, TRUTH, SHIFTS, OPTIONS):
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists. Choose another folder with -o, or add --overwrite.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another with -o.") from None


def write_case(simulation: Simulation, folder: Path) -> list[Path]:
    texts = {DATA: simulation.data.to_csv(index=False), TRUTH: simulation.truth.to_csv(index=False)}
    if "domain" in simulation.options:
        texts[SHIFTS] = simulation.shifts.to_csv(index=False)
    if simulation.options:
        texts[OPTIONS] = json.dumps(simulation.options, indent=2) + "\n"
    make_folder(folder)
    for name in (DATA, TRUTH, SHIFTS, OPTIONS):
        if name in texts:
            write_atomically(folder / name, texts[name])
        else:
            (folder / name).unlink(missing_ok=True)  # it would describe the case that this one replaces
    return [folder / name for name in texts]
