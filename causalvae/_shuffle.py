"""A random order of rows that does not depend on the order they came in."""

import numpy as np

from causalvae._table.table import Table


def shuffled(table: Table, most_rows: int) -> Table:
    """At most `most_rows` rows, in a random order that is the same for any order of the rows or columns given."""
    keys = np.zeros(len(table.values), np.uint64)
    if table.domain_of_row is not None:
        keys += table.domain_of_row.astype(np.uint64)
    by_name = sorted(range(len(table.columns)), key=lambda position: table.columns[position].name)
    for start in range(0, len(keys), 8192):  # in slices that stay in the cache
        key = keys[start : start + 8192]
        for column in np.nan_to_num(table.values[start : start + 8192].T[by_name], nan=np.pi).view(np.uint64):
            key ^= column
            key *= np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(32)
    # Equal rows share a key, so the smallest keys would not be a fair sample.
    chosen = np.random.default_rng(0).choice(len(keys), min(len(keys), most_rows), replace=False)
    return table.take(np.argsort(keys)[chosen])
