import numpy as np
import pandas as pd
import pytest

import causalvae as cv


def confounded(seed, rows=2000):
    """The logarithm of z moves both x and y."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    return pd.DataFrame({"z": np.exp(z).round(3), "x": z + rng.normal(size=rows), "y": z + rng.normal(size=rows)})


def slope_given_z(values):
    return np.linalg.lstsq(np.c_[values[:, 1], np.log(values[:, 0]), np.ones(len(values))], values[:, 2])[0][0]


@pytest.mark.parametrize("written", ["<1", "< 1.0", "≤1", "<LOD", "not detected", 1.0, 0.5])
def test_a_confounder_below_its_limit_is_still_adjusted_for(written, load):
    slopes = []
    for seed in range(4):
        frame = confounded(seed)
        below = frame.z < 1
        assert slope_given_z(frame.assign(z=frame.z.clip(lower=1)).to_numpy()) > 0.1
        table = load(
            frame.assign(z=frame.z.astype(type(written) if written in (1, 0.5) else object).mask(below, written))
        )
        assert table.values[below, 0].max() < 1.01 and "beyond a limit" in table.notes[0]
        slopes.append(slope_given_z(table.values))
    assert abs(np.mean(slopes)) < 0.03


def test_limits_at_both_ends_with_decimal_commas(load, save):
    frame = confounded(0)
    text = frame.z.astype(str).mask(frame.z < 0.5, "<0.5").mask(frame.z > 2.5, ">2.5").str.replace(".", ",")
    values = load(save(frame.assign(z=text).to_csv(sep=";", decimal=",", index=False))).values
    assert np.log(values[:, 0]).std() == pytest.approx(np.log(frame.z).std(), abs=0.05)
    assert ((values[:, 0] > 2.5) == (frame.z > 2.5)).all()


def test_the_order_of_rows_and_columns_changes_no_draw(load):
    frame = confounded(0, 300).pipe(lambda own: own.assign(z=own.z.clip(lower=0.8)))
    order = np.random.default_rng(0).permutation(300)
    np.testing.assert_allclose(load(frame.iloc[order, ::-1]).values[:, ::-1], load(frame).values[order])


def test_true_floors_and_bands_stay_as_they_are(load):
    rng = np.random.default_rng(0)
    dose, noise = rng.normal(size=2000).clip(-0.5), rng.normal(size=(2, 2000))
    frame = pd.DataFrame({"dose": dose, "y": dose + noise[0], "pay": (noise[0] + noise[1]).clip(0)})
    np.testing.assert_array_equal(load(frame).values, frame)
    assert load(frame.assign(age=["<18", "18-64", ">64", "18-64"] * 500)).columns[-1].levels
    floored = confounded(0).pipe(lambda own: own.assign(z=own.z.clip(lower=1)))
    np.testing.assert_array_equal(load(floored, continuous="z").values, floored)


def test_a_saved_result_reads_such_cells_in_new_rows(tmp_path, save):
    frame = confounded(0)
    frame = frame.assign(z=frame.z.astype(object).mask(frame.z < 1, "<1"))
    cv.learn(frame, forbid=["y->*", "*->z"]).save(tmp_path / "result.json")
    result = cv.load(tmp_path / "result.json")
    assert set(result.edges.source) == {"z"}
    assert abs(result.effect("x", "y", data=frame, adjust=["z"]).total) < 0.07
    for data in (frame.head(30), frame.head(30).assign(z=[None, *frame.z[1:30]])):
        for filled in (result.impute(data), result.impute(save(data))):
            assert ((filled.z == "<1") == (data.z == "<1")).all() and filled.z.notna().all()
