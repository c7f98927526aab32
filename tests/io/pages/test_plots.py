import base64
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from causalvae._io.pages.plots import curve_images, numbered_levels
from causalvae._scm.mechanisms.curves import BINS
from causalvae._scm.summaries import Curve, Series

pytestmark = pytest.mark.filterwarnings("error")


def curve(bins, slope=1.0):
    fitted = tuple(slope * np.arange(len(bins)))
    return Curve("x", "y", tuple(bins), (50,) * len(bins), (Series(None, fitted, (0.1,) * len(bins), fitted),))


def images(curves):
    return curve_images((each, "#000000") for each in curves)


def words(image):
    root = ElementTree.fromstring(base64.b64decode(image.split(",")[1]))
    return [text.text for text in root.iter("{http://www.w3.org/2000/svg}text")]


def test_levels_stay_text():
    levels = ["$x^2$", "<b>", "혈압"]
    assert words(images([curve(levels)])[0])[:3] == levels


def test_both_axes_are_named():
    assert {"x", "y"} <= set(words(images([curve([1.0, 2.0])])[0]))


def test_levels_are_never_cut():
    wrapped = curve(["Former smoker", "Current smoker", "Never"])
    assert words(images([wrapped])[0])[:5] == ["Former", "smoker", "Current", "smoker", "Never"]
    assert numbered_levels(wrapped) == ()
    long = curve([f"Treatment arm with dose {dose} mg a day" for dose in (5, 10, 20)])
    assert words(images([long])[0])[:3] == ["1", "2", "3"]
    assert numbered_levels(long) == long.bins


def test_a_plot_does_not_depend_on_the_one_before_or_on_the_users_style():
    numeric = curve(np.linspace(100, 200, BINS))
    alone = images([numeric])[0]
    with matplotlib.rc_context({"font.size": 30, "axes.grid": True}):
        assert images([curve([f"a long level {k}" for k in range(6)], slope=-1e6), numeric])[1] == alone
        assert matplotlib.rcParams["font.size"] == 30


def test_400_plots_would_leave_a_report_under_5_mb():
    assert 400 * len(images([curve(np.linspace(0.123, 9.87, BINS), slope=0.37)])[0]) < 4_000_000
