"""Wide blocks, from the table to the answers."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._discovery.codes.step import learn_codes
from causalvae._discovery.methods import DagGnnSettings
from causalvae._lab.blocks import as_block
from causalvae._monitor import Monitor
from causalvae._settings import Settings

NODES = {"scan": "scan_*", "rna": "rna_*"}
QUICK = {"hidden": "off", "mechanism": "linear"}


def block(name, values, seed, domain=None, rewired=False):
    domain = np.zeros(len(values), int) if domain is None else domain
    return pd.DataFrame(as_block(values, 12, domain, rewired, np.random.default_rng(seed))).add_prefix(f"{name}_")


def coded(data, **options):
    return learn_codes(load_table(data, Settings(**options)), DagGnnSettings(), Monitor())


@pytest.fixture(scope="module")
def trial():
    """dose → scan → outcome, and scan → rna. The effect of the dose is 0.8, all of it through the scan."""
    rng = np.random.default_rng(0)
    dose, *noise = rng.standard_normal((4, 600))
    scan = 0.8 * dose + 0.6 * noise[0]
    plain = pd.DataFrame({"dose": dose, "outcome": scan + 0.6 * noise[1]})
    data = pd.concat([plain, block("scan", scan, 1), block("rna", 0.6 * noise[2] - scan, 2)], axis=1)
    return data, scan, cv.learn(data, node=NODES, randomised="dose", **QUICK)


def test_the_graph_is_found_beneath_the_styles(trial):
    data, scan, result = trial
    pairs = set(zip(result.edges.source, result.edges.target, strict=True))
    assert pairs == {("dose", "scan"), ("scan", "outcome"), ("scan", "rna")}
    codes = result.codes(data)
    assert list(codes) == ["scan", "rna"]
    assert abs(np.corrcoef(codes.scan, scan)[0, 1]) > 0.9


def test_a_saved_result_gives_the_same_codes_and_a_report(trial, tmp_path):
    data, _, result = trial
    result.save(tmp_path / "result.json")
    loaded = cv.load(tmp_path / "result.json")
    pd.testing.assert_frame_equal(loaded.codes(data[:20]), result.codes(data[:20]))
    loaded.save(tmp_path / "report.html")
    clearest = data.filter(like="scan_").corrwith(result.codes(data).scan).abs().idxmax()
    assert f"<td>scan</td><td>{clearest} (" in (tmp_path / "report.html").read_text()


def test_effects_reach_a_blocks_column_and_pass_through_the_block(trial):
    data, _, result = trial
    column = data.filter(like="scan_").corrwith(data.dose).abs().idxmax()
    slope = np.polyfit(data.dose, data[column], 1)[0]
    assert result.effect("dose", column).total == pytest.approx(slope, rel=0.2)
    parts = result.effect("dose", "outcome", through="scan").parts
    assert parts["direct"].interval[0] < 0 < parts["direct"].interval[1] < parts["indirect"].interval[0]
    with pytest.raises(cv.InputError, match="one of its columns, such as 'scan_"):
        result.effect("dose", "scan")


def test_an_absent_block_is_filled_and_never_grows_surer_with_less(trial):
    data, _, result = trial
    scan, rna = (list(data.filter(like=name)) for name in ("scan_", "rna_"))
    lacking = data.assign(**dict.fromkeys(scan, np.nan))
    filled, spread = (own[scan] for own in result.impute(lacking, uncertainty=True))
    error = filled - data[scan]
    assert (error.abs() < 1.645 * spread).mean(axis=None) == pytest.approx(0.9, abs=0.03)
    assert (error.std() / data[scan].std()).min() < 0.9
    wider = result.impute(lacking.assign(**dict.fromkeys(rna, np.nan)), uncertainty=True)[1][scan]
    assert (wider > spread).all(axis=None)


def test_a_given_graph_is_contradicted_only_if_it_lacks_an_edge(trial):
    edges = [("dose", "scan"), ("scan", "outcome"), ("scan", "rna")]
    right, wrong = (pd.DataFrame(own, columns=["source", "target"]) for own in (edges, [*edges[:2], ("dose", "rna")]))
    assert not cv.fit(trial[0], right, node=NODES, mechanism="linear").verdict.contradicted
    assert cv.fit(trial[0], wrong, node=NODES, mechanism="linear").verdict.contradicted


@pytest.mark.parametrize("seed", range(6))
def test_unrelated_blocks_get_no_edge(seed):
    case = cv.simulate(nodes=3, blocks=3, edges_per_node=0, rows=200, seed=seed)
    assert cv.learn(case.data, **case.options).edges.empty


def test_a_code_is_as_wide_as_what_the_block_shares():
    rng = np.random.default_rng(0)
    causes, styles = rng.standard_normal((400, 2)), 3 * rng.standard_normal((400, 6))
    cells = np.hstack([causes + 0.5 * rng.standard_normal((400, 2)), styles]) @ rng.standard_normal((8, 20))
    data = pd.DataFrame(cells + 0.2 * rng.standard_normal(cells.shape)).add_prefix("scan_")
    assert coded(data.assign(a=causes[:, 0], b=causes[:, 1]), node="scan=scan_*").codecs["scan"].size == 2


def sites(rewired, shift, seed):
    rng, domain = np.random.default_rng(seed), np.arange(900) // 300
    scan = rng.standard_normal(900) + shift * (domain == 1)
    plain = pd.DataFrame({"outcome": scan + 0.5 * rng.standard_normal(900), "site": np.array(list("abc"))[domain]})
    return pd.concat([plain, block("scan", scan, seed, domain, rewired)], axis=1), scan


@pytest.mark.parametrize("seed", range(2))
def test_a_true_shift_stays_in_the_code_and_an_instruments_does_not(seed):
    def level_and_instruments(data):
        found = coded(data, node="scan=scan_*", domain="site", reference="a")
        code = found.table.values[:, found.table.nodes.index("scan")]
        return abs(code[300:600].mean() - code[:300].mean()), {shift.domain for shift in found.shifts}

    level, instruments = level_and_instruments(sites(False, 1.0, seed)[0])
    assert level == pytest.approx(1, abs=0.35)
    assert not instruments
    level, instruments = level_and_instruments(sites(True, 0.0, seed)[0])
    assert level < 0.1
    assert instruments == {"b", "c"}


def test_a_new_site_is_aligned_from_its_own_rows():
    data, scan = sites(False, 0.0, 0)
    rng, columns = np.random.default_rng(0), list(data.filter(like="scan_"))
    data.loc[600:, columns] = data.loc[600:, columns] * rng.uniform(0.5, 2, 12) + rng.standard_normal(12)
    result = cv.learn(data[:600], node="scan=scan_*", domain="site", **QUICK)
    codes = result.codes(data[600:]).scan
    assert abs(codes.mean()) < 0.01 < 0.85 < abs(np.corrcoef(codes, scan[600:])[0, 1])
    with pytest.raises(cv.InputError, match="The domain 'c' is new"):
        result.codes(data[-3:])


def test_a_modality_becomes_a_node_by_its_name(trial):
    data = trial[0].drop(columns="dose")
    assert load_table(data, Settings(modality=NODES, node="*")).nodes == ("outcome", "scan", "rna")
    notes = load_table(data, Settings(modality="omics=*_*")).notes
    assert any(note.endswith("add --node omics.") for note in notes)
    with pytest.raises(cv.InputError, match="--node: There is no modality 'scans'"):
        load_table(data, Settings(modality=NODES, node="scans"))
