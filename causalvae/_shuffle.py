"""A random order of rows that does not depend on the order they came in."""

from causalvae._mechanisms.coding import Coding, shuffled_rows
from causalvae._table.table import Table


def shuffled(table: Table, most_rows: int) -> Table:
    """At most `most_rows` rows, in an order that is the same for any units and any order of rows or columns."""
    return table.take(shuffled_rows(Coding.of(table).encode(table.values, table.domain_of_row))[:most_rows])
