import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from causalvae import InputError, datasets


@pytest.mark.parametrize(
    ("name", "shape", "edges"),
    [("sachs", (7466, 11), 20), ("sachs-baseline", (853, 11), 17), ("sachs-conditions", (7466, 12), 20)],
)
def test_sachs(name, shape, edges):
    dataset = datasets.load(name)
    reference = nx.from_pandas_edgelist(dataset.truth, create_using=nx.DiGraph)
    assert dataset.data.shape == shape and reference.number_of_edges() == edges
    assert nx.is_directed_acyclic_graph(reference) and set(reference) == set(dataset.data) - {dataset.domain}
    assert "Sachs" in dataset.credit


def test_the_farmers_were_split_by_lot():
    farmers = datasets.load("insurance").data
    assert farmers.shape == (1410, 8)
    assert farmers.drop(columns="insured").corr().opt_out.drop("opt_out").abs().max() < 0.08


def test_the_conditions_line_up_with_their_rows():
    medians = datasets.load("sachs-conditions").data.groupby("condition").median()
    assert medians.pip2.idxmin() == "cd3_cd28+psitect", "psitectorigenin inhibits PIP2"
    assert medians.erk.idxmin() == "cd3_cd28+u0126", "U0126 stops MEK from activating Erk"


def test_loading_does_not_import_cdt():
    code = "import sys; from causalvae import datasets; datasets.load('sachs'); sys.exit('cdt' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_target_moons_are_turned_anticlockwise():
    source, labels, target, target_labels = datasets.two_moons(4000, degrees=35)
    before, after = (complex(*x[y == 0].mean(axis=0)) for x, y in ((source, labels), (target, target_labels)))
    assert np.degrees(np.angle(after / before)) == pytest.approx(35, abs=6) and labels.mean() == 0.5
    assert datasets.load("two-moons").data.groupby(["domain", "label"]).size().tolist() == [150] * 4


def test_an_unknown_name():
    with pytest.raises(InputError, match="nearest is 'sachs'"):
        datasets.load("sacks")
