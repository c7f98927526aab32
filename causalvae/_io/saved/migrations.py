"""One function for each old format of a result, which rewrites it as the next. The reader knows only the newest."""

from typing import Any

Saved = dict[str, Any]


def migrated(saved: Saved) -> Saved:
    for step in (_from_format_1, _from_format_2)[saved["format_version"] - 1 :]:
        saved = step(saved)
    return saved


def _from_format_1(saved: Saved) -> Saved:
    """It had no hidden causes, time, verdicts or marks of doubt."""
    absent = dict.fromkeys(["model_edges", "timeline", "verdict", "dependent_rows"])
    empty: Saved = {"added_columns": [], "barred": [], "reading_noise": {}}
    changed = {
        "edges": [{"support": "clear", "confounding": "possible"} | edge for edge in saved["edges"]],
        "bootstrap": saved["bootstrap"] and {"hidden": []} | saved["bootstrap"],
        "summaries": saved["summaries"] and {"moments": None} | saved["summaries"],
    }
    return absent | empty | saved | changed


def _from_format_2(saved: Saved) -> Saved:
    """It had no chances and did not remember its table, and two parts of the model had other names."""
    no_chances = {"p_link": None, "p_arrow": None, "reversed_in": "0"}
    changed = {
        "edges": [edge | no_chances for edge in saved["edges"]],
        "model_edges": saved["model_edges"] and [edge | no_chances for edge in saved["model_edges"]],
        "settings": {key: [value] if key == "knowledge" else value for key, value in saved["settings"].items()},
        "inputs": [],
        "hinted": [],
        "by_design": [],
        "block_links": [],
        "summaries": saved["summaries"] and {"baseline": None, "mended": None} | saved["summaries"],
        "timeline": saved["timeline"] and saved["timeline"] | {"clock": _with_spelling(saved["timeline"]["clock"])},
        "model": _with_types_renamed(saved["model"], {"Model": "SCM", "Warp": "NormalScoreTransform"}),
    }
    return saved | changed


def _with_spelling(clock: Saved | None) -> Saved | None:
    """Format 2 knew only whether the day came first, and took two digits for 1969 to 2068."""
    if clock is None:
        return None
    order = "number" if clock["unit"] == "number" else {True: "dmy", False: "mdy", None: None}[clock["day_first"]]
    return {key: clock[key] for key in ("unit", "size", "origin")} | {"spelling": {"order": order, "century": 1969}}


def _with_types_renamed(part: Any, names: dict[str, str]) -> Any:
    if isinstance(part, list):
        return [_with_types_renamed(item, names) for item in part]
    if not isinstance(part, dict) or part["type"] == "array":
        return part
    fields = {key: _with_types_renamed(value, names) for key, value in part.items()}
    return fields | {"type": names.get(part["type"], part["type"])}
