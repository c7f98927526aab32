import numpy as np
import pandas as pd
import pytest

from causalvae._data.columns.presence import never_together, seen_together
from causalvae._data.domains import without_stuck_values


@pytest.fixture
def sites(numbers):
    return numbers.assign(site=np.repeat(["north", "south", "east"], [60, 80, 60]))


def domain_names(table):
    return [table.domains[position] for position in table.domain_of_row]


def test_the_reference_is_the_largest_domain_unless_named(sites, load):
    table = load(sites, domain="site")
    assert table.domains == ("south", "east", "north") == load(sites[::-1], domain="site").domains
    assert domain_names(table) == sites.site.tolist() and table.nodes == tuple("abcdef")
    assert load(sites.set_index("site"), domain="site", reference="north").domains == ("north", "east", "south")


def test_numbered_domains(numbers, load):
    table = load(numbers.assign(batch=np.arange(200) % 2 + 1.0), domain="batch", reference="02", intervened={1: "a"})
    assert table.domains == ("2", "1") and table.intervened == (("1", "a"),)


def test_files_that_share_columns_are_domains(numbers, load, save):
    paths = [save(numbers[:60], "ward.csv"), save(numbers[60:].drop(columns="c").iloc[:, ::-1], "clinic.csv")]
    table = load(paths)
    assert domain_names(table) == ["ward"] * 60 + ["clinic"] * 140 and table.domains[0] == "ward"
    numbers.loc[60:, "c"] = np.nan
    np.testing.assert_allclose(table.values, numbers)
    assert any("'clinic' lacks 'c'" in note for note in table.notes)


def test_files_of_one_name_are_named_after_their_folders(numbers, load, refusal, save):
    paths = [save(numbers[:100], "one/data.csv"), save(numbers[100:], "two/data.csv")]
    assert load(paths).domains == ("one", "two")
    assert "given twice" in refusal([paths[0], paths[0]])


def test_a_typo_names_its_own_file(numbers, refusal, save):
    second = numbers[100:].astype(object)
    second.iloc[3, 1] = "oops"
    assert "row 5 of" in (message := refusal([save(numbers[:100], "one.csv"), save(second, "two.csv")]))
    assert "two.csv" in message


def test_domain_notes(sites, load):
    single = load(sites[:60], domain="site")
    assert single.domains == () and single.domain_of_row is None and "single domain" in single.notes[0]
    assert "'east' has 20 rows" in load(sites[:160], domain="site").notes[0]
    altitude = sites.site.map({"north": 1.5, "south": 20, "east": 7})
    assert "Constant within each domain: 'altitude'" in load(sites.assign(altitude=altitude), domain="site").notes[0]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda f: f[:143], {}, "'east' has 3 rows"),
        (lambda f: f.assign(site=f.site.mask(f.index == 7, " ")), {}, "empty in 1 row, first in row 7"),
        (lambda f: f, {"reference": "sout"}, "nearest is 'south'"),
        (lambda f: f, {"domain": "Site"}, "nearest is 'site'"),
        (lambda f: f, {"domain": "a"}, "200 domains"),
        (lambda f: f, {"domain": None, "reference": "south"}, "--reference needs two or more domains"),
        (lambda f: f, {"intervened": "west=a"}, "no domain 'west'"),
        (lambda f: f, {"intervened": "east=A"}, "nearest is 'a'"),
        (lambda f: f, {"intervened": "east"}, "DOMAIN=COL"),
        (lambda f: f, {"modality": "rna=rna_*"}, "matches no column"),
        (lambda f: f, {"modality": ["one=[ab]", "two=[bc]"]}, "'b' is in both"),
        (lambda f: f, {"modality": "a*"}, "NAME=PATTERN"),
        (lambda f: f, {"node": "c=[ab]"}, "name of a column outside it"),
        (lambda f: f, {"node": "n=[ab]", "modality": ["one=a", "two=b"]}, "spans the modalities"),
    ],
)
def test_refusals(change, options, words, sites, refusal):
    assert words in refusal(change(sites), **{"domain": "site"} | options)


def test_files_are_joined_on_their_id(numbers, load, save):
    people = numbers.assign(who=[f"P{row}" for row in range(200)])
    rna, scan = people.loc[:149, ["who", "a", "b"]], people.loc[40:, ["c", "who", "d"]].sample(frac=1, random_state=0)
    table = load([save(rna, "rna.csv"), save(scan, "scan.csv")], id="who")
    assert [(column.name, column.modality) for column in table.columns] == list(
        zip("abcd", ["rna", "rna", "scan", "scan"], strict=True)
    )
    merged = rna.merge(scan, on="who", how="outer")[list("abcd")]
    np.testing.assert_allclose(pd.DataFrame(table.values).sort_values([0, 2]), merged.sort_values(["a", "c"]))
    assert seen_together(table) == [(("rna", "scan"), 110), (("scan",), 50), (("rna",), 40)]
    assert "only some of them: 90" in table.notes[0]


def test_joined_by_position_an_empty_row_is_an_absent_modality(numbers, load, save):
    numbers.loc[5, ["a", "b"]] = numbers.loc[[9, 199], "c"] = np.nan
    lone_column = numbers[["c"]].to_csv(index=False).replace('""', "")
    table = load([save(numbers[["a", "b"]], "one.csv"), save(lone_column, "two.csv")])
    np.testing.assert_allclose(table.values, numbers[["a", "b", "c"]])


def test_modalities_may_share_the_domain_column(sites, load, refusal):
    parts = {"one": sites[["a", "site"]], "two": sites[["b", "site"]]}
    assert domain_names(load(parts, domain="site")) == sites.site.tolist()
    assert "disagrees" in refusal(parts | {"two": parts["two"][::-1]}, domain="site")


@pytest.mark.parametrize(
    ("second", "options", "words"),
    [
        (lambda f: f[["d", "e"]][:150], {}, "has 150 rows. Name the column that links them with --id"),
        (lambda f: f[["key", "d", "e"]], {}, "share 'key'"),
        (lambda f: f[["key", "b", "e"]], {"id": "key"}, "share 'b'"),
        (lambda f: f[["d", "e"]], {"id": "key"}, "no column 'key'"),
        (lambda f: f[["key", "d"]].replace({"key": {8: 4}}), {"id": "key"}, "ID '4' is repeated"),
        (lambda f: f[["key", "d"]].replace({"key": {8: np.nan}}), {"id": "key"}, "has no 'key'"),
        (lambda f: f[["d"]].assign(key="P" + f.key.astype(str)), {"id": "key"}, "is in another file"),
    ],
)
def test_files_that_cannot_be_joined(second, options, words, numbers, refusal):
    numbers["key"] = range(200)
    assert words in refusal({"one": numbers[["key", "a", "b"]], "two": second(numbers)}, **options)


def test_pairs_never_seen_together_are_named(numbers, load):
    numbers.loc[:99, ["a", "b"]] = numbers.loc[100:, ["c", "d"]] = np.nan
    numbers.loc[::2, "e"] = numbers.loc[1::2, "f"] = np.nan
    table = load(numbers, modality={"rna": ["a", "b"], "scan": "[cd]"})
    assert np.argwhere(np.triu(never_together(table))).tolist() == [[0, 2], [0, 3], [1, 2], [1, 3], [4, 5]]
    assert "the columns of 'rna' with those of 'scan' and 'e' with 'f'" in table.notes[-1]


def test_a_block_is_one_node(numbers, load):
    table = load(numbers.assign(b=numbers.b.gt(0).astype(int), c=numbers.a), node="scan=[abc]")
    assert table.nodes == ("scan", "d", "e", "f") and {column.kind for column in table.columns} == {"number"}


def test_a_site_that_codes_a_column_in_its_own_way_is_named(sites, load):
    east, odd = sites.site == "east", np.arange(200) % 2
    sex = np.where(east, np.array(["M", "F"])[odd], np.array(["male", "female"])[odd])
    assert "'F' and 'M' in 'east'" in " ".join(load(sites.assign(sex=sex), domain="site").notes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["filler", "set", "usual"])
def test_only_a_value_that_merely_fills_a_sites_column_becomes_gaps(load, kind, seed):
    (a, own, noise), east = np.random.default_rng(seed).normal(size=(3, 900)), np.arange(900) < 300
    true = np.maximum(a + own, 0) if kind == "usual" else a + own  # 0 is then common everywhere
    shown = np.where(east, 0, true)
    frame = pd.DataFrame({"a": a, "b": shown, "c": (shown if kind == "set" else true) + noise})
    table, notes = without_stuck_values(load(frame.assign(site=np.where(east, "east", "west")), domain="site"))
    assert (np.isnan(table.values[:, 1]) == (east & (kind == "filler"))).all()
    assert any("'b' is 0 throughout 'east'" in note for note in notes) == (kind == "filler")


def test_files_that_spell_one_header_in_two_ways_are_named(numbers, load):
    table = load({"x": numbers[:100], "y": numbers[100:].rename(columns={"a": "A"})})
    assert any(note.startswith("Taken as two columns: 'a'") for note in table.notes)
