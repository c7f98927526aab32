"""The table of means."""

import pandas as pd

from causalvae._metrics.evaluation import MEANINGS

ALWAYS_SHOWN = ("shd", "shd_half", "shd_cpdag", "f1_links", "backwards", "seconds")
METRICS = (*MEANINGS, "shd_half")
_NOT_AVERAGED = (
    *METRICS,
    "family",
    "case",
    "method",
    "seed",
    "rows",
    "cpu_seconds",
    "ending",
    "package",
    "key",
    "error",
)

LEGEND = (
    "Means over cases and seeds. A true edge left without a direction costs 0 in shd and ½ in shd_half; shd_cpdag "
    "compares equivalence classes. backwards is the share of true links, among those given an arrow, that point the "
    "wrong way. seconds is the fit alone."
)


def summarise(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row per family and method, with any further figures that a method reported."""
    shown = list(dict.fromkeys((*ALWAYS_SHOWN, metric, *(name for name in results if name not in _NOT_AVERAGED))))
    figures = results.reindex(columns=shown).astype(float)
    keys = [results["family"], results["method"]]
    failed = results["error"].notna()
    counts = pd.DataFrame({"runs": ~failed, "failed": failed}).groupby(keys, sort=False).sum()
    table = counts.join(figures.groupby(keys, sort=False).mean()).reset_index()
    return table if failed.any() else table.drop(columns="failed")


def as_markdown(table: pd.DataFrame) -> str:
    """Padded, so that it reads as well in a terminal."""
    columns = []
    for name in table:
        cells = [str(name), *(_cell(str(name), value) for value in table[name])]
        width, is_text = max(3, *map(len, cells)), name in ("family", "method")
        padded = [cell.ljust(width) if is_text else cell.rjust(width) for cell in cells]
        columns.append([padded[0], "-" * width if is_text else "-" * (width - 1) + ":", *padded[1:]])
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))


def _cell(column: str, value: object) -> str:
    if not isinstance(value, float):
        return str(value).replace("|", "\\|")
    return "" if pd.isna(value) else f"{value:.1f}" if column.startswith("shd") else f"{value:.2f}"
