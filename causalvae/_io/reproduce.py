"""The shell commands that give a result again."""

import shlex
from itertools import count
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from causalvae._io.view import View
from causalvae._scm.record import Record
from causalvae._settings import DEFAULT_METHOD, flag

if TYPE_CHECKING:
    from causalvae._queries.effects.effect import Effect

SAVED = "result.json"


def run_command(record: Record, **options: Any) -> str:
    """The `learn` or `fit` that made the record, with any further options."""
    data = record.sources or ("DATA.csv",)
    words = ["fit", *data, *record.verdict.arguments] if record.verdict else ["learn", *data]
    return command_line(words, record.settings | options)


def command(view: View) -> str:
    """The commands that learn the same result and show the same part of it, one a line."""
    in_either = {"target": view.target, "min_stability": view.min_stability}
    # learn has no --depth, and its --min-strength would change the model.
    in_show = {"depth": view.depth, "min_strength": view.min_strength, "hide_doubtful": view.hide_doubtful or None}
    if not view.effects and not any(in_show.values()):
        return run_command(view.record, **in_either)
    files = {f"effect-{number}.json": effect for number, effect in enumerate(view.effects, 1)}
    asking = [f"{_effect_command(effect)} -o {file}" for file, effect in files.items()]
    showing = command_line(["show", SAVED], in_either | in_show | {"effect": list(files)})
    return "\n".join([_saving(view.record), *asking, f"{showing} -o report.html" if files else showing])


def effect_commands(record: Record, effect: "Effect") -> str:
    return f"{_saving(record)}\n{_effect_command(effect)} -o effect.html"


def _saving(record: Record) -> str:
    return f"{run_command(record)} -o {SAVED}"


def _effect_command(effect: "Effect") -> str:
    per_row = ["--per-row", "per-row.csv"] if "gain" in effect.series else []
    return shlex.join(["causalvae", "effect", SAVED, effect.cause, effect.outcome, *effect.arguments, *per_row])


def with_corrections(record: Record) -> dict[str, str]:
    """A name for a new knowledge file, and the command that adds it to what the run already knew."""
    known = list(record.settings.get("knowledge", ()))
    names = ("corrections.toml" if number == 1 else f"corrections-{number}.toml" for number in count(1))
    file = next(name for name in names if name not in {PurePath(path).name for path in known})
    learning = run_command(record, knowledge=[*known, file])
    return {"file": file, "command": f"{learning} -o corrected.json -o corrected.html"}


def command_line(arguments: list[str], options: dict[str, Any]) -> str:
    words = ["causalvae", *arguments]
    for option, value in options.items():
        if value is True:
            words.append(flag(option))
        elif value is not None and (option, value) != ("method", DEFAULT_METHOD):
            for item in value if isinstance(value, list) else [value]:
                words += [flag(option), str(item)]
    return shlex.join(words)
