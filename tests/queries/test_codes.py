import pandas as pd

from causalvae._queries.codes import _rows_by_domain
from causalvae._scm.record import Shift


def test_two_spellings_of_one_domain_keep_all_their_rows(result_with):
    result = result_with(["x", "y"], [], shifts=[Shift("1", "x", "noise", 1.0)], options={"domain": "site"})
    groups = _rows_by_domain(result._record, pd.DataFrame({"site": ["1", "home", "01", "new", "1"]}), None)
    assert {domain: list(rows) for domain, rows in groups.items()} == {0: [1], 1: [0, 2, 4], "new": [3]}
