import numpy as np
import pandas as pd
import pytest

from causalvae._data.constraints import gather, resolve
from causalvae._data.load import load_table
from causalvae._errors import InputError
from causalvae._graph.knowledge import read_knowledge
from causalvae._settings import Settings


@pytest.fixture
def edges(tmp_path):
    """The forbidden and the required edges, each as a set of "ab" texts, and the notes."""

    def resolved(file=None, names="abcd", change=lambda frame: frame, **options):
        if file is not None:
            options["knowledge"] = tmp_path / "known.txt"
            options["knowledge"].write_bytes(file.encode())
        settings = Settings(**options)
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, len(names))), columns=list(names))
        table = load_table(change(frame), settings)
        constraints, notes = resolve(gather(settings), table)
        assert not constraints.allowed.diagonal().any()

        def pairs(matrix):
            return {table.nodes[i] + table.nodes[j] for i, j in np.argwhere(matrix) if i != j}

        return pairs(~constraints.allowed), pairs(constraints.required), notes

    return resolved


def test_flags(edges):
    assert edges() == (set(), set(), [])
    assert edges(forbid=["*->a", "b -> c"], require="a->*")[:2] == ({"ba", "ca", "da", "bc"}, {"ab", "ac", "ad"})
    assert edges(forbid=[("a", "b")], require={"b": ["a", "c"]})[:2] == ({"ab"}, {"ba", "bc"})


def test_a_name_is_never_a_pattern_and_may_hold_an_arrow(edges):
    assert edges(names=["x*", "x1", "y"], forbid="x*->y")[0] == {"x*y"}
    assert edges(names=["p->q", "r", "s"], require="p->q->r")[1] == {"p->qr"}


def test_toml_and_tetrad_agree(edges):
    toml = 'tiers = [["a"], ["b", "c"]]\nforbid_within = [2]\nforbid = ["d->a"]\nrequire = [["a", "b"]]'
    tetrad = "\ufeff/knowledge\r\naddtemporal\n// note\n2* b c\n1  a\n\nforbiddirect\nd a\nrequiredirect\na b"
    forbidden, required, (note,) = edges(toml)
    assert (forbidden, required) == ({"ba", "ca", "bc", "cb", "da"}, {"ab"}) and note.endswith(": 'd'.")
    assert edges(tetrad) == edges(toml)


def test_tetrad_groups_and_next_tier_only(edges):
    assert edges("/knowledge\naddtemporal\n1- a\n2 b\n3 c")[0] == {"ba", "ca", "cb", "ac"}
    assert edges("/knowledge\nforbiddengroup\na b\nc d\nrequiredgroup\nc\na b")[:2] == (
        {"ac", "ad", "bc", "bd"},
        {"ca", "cb"},
    )


def test_only_two_slashes_start_a_tetrad_comment(edges):
    file = "# ours\n/knowledge\nforbiddengroup\n#a\nb\n// note\n#c\nd"
    assert edges(file, names=["#a", "b", "#c", "d"])[0] == {"#ab", "#cd"}


def test_tetrad_names_may_be_quoted_or_parted_by_commas(edges):
    names = ["a b", "c,d", "it's"]
    spaced = '/knowledge\naddtemporal\n1 "a b" it\'s\n2 "c,d"\nrequiredirect\n"a b" c,d'
    commas = '/knowledge comma\naddtemporal\n1 a b , it\'s\n2 "c,d"\nrequiredirect\na b, "c,d"'
    assert edges(spaced, names)[:2] == edges(commas, names)[:2] == ({"c,da b", "c,dit's"}, {"a bc,d"})


def test_the_next_tetrad_tier_is_the_next_number(edges):
    assert edges("/knowledge\naddtemporal\n1- a\n3 b\n4 c")[0] == {"ba", "ca", "cb", "ab", "ac"}


def test_a_tetrad_tier_structure_is_a_second_order(edges):
    file = "/knowledge\naddtemporal\n1 a\n2 b\ntierstructure By site\n1* b c\n2 d"
    assert edges(file)[0] == {"ba", "bc", "cb", "db", "dc"}


def test_a_star_tier_holds_the_rest(edges):
    assert edges('tiers = [["a"], ["*"], ["[d]"]]') == ({"ba", "ca", "da", "db", "dc"}, set(), [])


def test_columns_left_out_and_in_blocks(edges):
    assert edges('tiers = [["a", "b"], ["c", "d"]]', ignore="a")[0] == {"cb", "db"}
    assert edges(node="n=[ab]", forbid=["a->c", "d->n"])[0] == {"nc", "dn"}


def test_what_the_table_cannot_show_is_ruled_out(edges):
    def apart(frame):
        return frame.assign(a=frame.a[:50], b=frame.b[50:])

    assert edges(change=apart)[0] == {"ab", "ba"}
    with pytest.raises(InputError, match="no row has both"):
        edges(change=apart, require="a->b")
    sites = {"change": lambda frame: frame.assign(site=["x", "y"] * 50), "domain": "site"}
    assert edges(**sites, intervened="x=a")[0] == set()
    assert edges(**sites, intervened=["x=a", "y=a"])[0] == {"ba", "ca", "da"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"forbid": "A->b"}, "--forbid 'A->b': There is no column 'A'. The nearest is 'a'."),
        ({"forbid": "z*->b"}, "matches no column"),
        ({"forbid": "a-b"}, "CAUSE->EFFECT"),
        ({"require": "a->a"}, "cannot cause itself"),
        ({"require": "a->b", "ignore": "b"}, "'b' was left out"),
        ({"require": "a->b", "forbid": "*->b"}, "required by --require 'a->b', but forbidden by --forbid '*->b'"),
        ({"require": "b->a", "file": 'tiers = [["a"], ["b"]]'}, "forbidden by tier 1 of"),
        ({"require": ["a->b", "b->c", "c->a", "c->d"]}, "cycle: a -> b -> c -> a"),
        ({"file": 'tiers = [["a"], ["a"]]'}, "'a' is in both tier 1"),
        ({"file": 'tier = [["a"]]'}, "nearest is 'tiers'"),
        ({"file": 'tiers = ["a", "b"]'}, "lists of names"),
        ({"file": 'forbid = "a->b"'}, "must be a list"),
        ({"file": "forbid = [3]"}, "write an edge as"),
        ({"file": 'tiers = [["a"]]\nforbid_within = [2]'}, "from 1 to 1"),
        ({"file": "a->b"}, "not valid TOML"),
        ({"file": "\n"}, "is empty"),
        ({"file": "/knowledge\naddtemporal\na b"}, "line 3"),
        ({"file": "/knowledge\nforbiddirect\na b c"}, "two names"),
        ({"file": "/knowledge\naddtemporal\n1 aa\nforbiddirect\nbb c"}, "2 names that the table lacks"),
        ({"file": "/knowledge\nforbiddirect\n# old"}, "only // starts a comment"),
        ({"file": "/knowledge\nforbiddengroup\na\nforbiddengroup\nb"}, "Add the effects"),
        ({"knowledge": "absent.toml"}, "no file absent.toml"),
    ],
)
def test_refusals(options, words, edges):
    with pytest.raises(InputError) as caught:
        edges(**options)
    assert words in str(caught.value)


@pytest.mark.parametrize("text", ['labels = ["a"]', "[units]\nwt.82 = 'kg'", "[labels]\na = 'A'\nbefore = ['a']"])
def test_labels_and_units_must_be_texts_by_column(text, tmp_path):
    (path := tmp_path / "k.toml").write_text(text)
    with pytest.raises(InputError, match="a line for each column"):
        read_knowledge(str(path))
