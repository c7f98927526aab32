"""The report in headless Chromium, used as a reader would use it."""

import dataclasses
import itertools
import math
import random
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import scipy.signal

import causalvae as cv
from causalvae._io.view import view_of

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.needs("chromium")

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
NODES = ["age", "dose", "recovery", "혈압", MARKUP, "alone"]
EDGES = [
    ("age", "dose", 0.7, 0.5, "data"),
    ("dose", "recovery", -0.3, 0.1, "data"),
    ("dose", "혈압", 0.4, 0.3, "none"),
    (MARKUP, "recovery", math.nan, 0.2, "data"),
]
SHARES = {("age", "dose"): 0.6, ("dose", "recovery"): 1.0, ("dose", "혈압"): 0.9, (MARKUP, "recovery"): 0.3}
EXAMPLE = Path(__file__).parents[1] / "saved" / "format-1.json"
on_a_phone = pytest.mark.parametrize("tab", ["phone"], indirect=True)
with_either_layout = pytest.mark.parametrize("graphviz", [pytest.param(True, marks=pytest.mark.needs("dot")), False])


@pytest.fixture
def page(opened, result_with):
    return opened(result_with(NODES, EDGES, shares=SHARES, doubtful=[("dose", "recovery")]))


def node(page, name):
    return page.locator(f"#node{NODES.index(name)}")


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


@with_either_layout
def test_clicking_a_node_lists_its_causes_and_effects(opened, result_with, graphviz, monkeypatch):
    if not graphviz:
        monkeypatch.setenv("PATH", "")
    page = opened(result_with(NODES, EDGES))
    node(page, "dose").click()
    listed = [texts(page, f"#panel .{group} button") for group in ("causes", "effects", "open")]
    assert listed == [["age"], ["recovery"], ["혈압"]]
    assert page.locator(".node.dim").count() == 2
    page.locator("#panel .effects button").click()
    assert texts(page, "#panel .causes button") == [MARKUP, "dose"]
    assert page.title() == "Causal graph"
    page.keyboard.press("Escape")
    assert page.locator(".dim").count() == 0


def test_the_sliders_hide_edges_in_the_drawing_and_the_table(page):
    def shown():
        drawn = page.eval_on_selector_all(
            ".edge", "all => all.filter(g => getComputedStyle(g).display != 'none').length"
        )
        return drawn, page.locator("#edge-table tbody tr:visible").count()

    assert shown() == (4, 4)
    page.fill("#min-strength", "0.25")
    assert shown() == (2, 2)
    page.fill("#min-stability", "0.9")
    assert shown() == (1, 1)
    assert page.inner_text("#edge-count") == "1 of 4 edges"
    page.click("#edges >> text=Show all")
    assert shown() == (4, 4)
    page.check("#hide-doubtful")
    assert shown() == (3, 3)
    assert "doubtful" not in page.inner_text("#edge-table")


def test_a_doubtful_edge_is_paler_than_its_like(opened, result_with):
    page = opened(result_with("abc", [(*pair, 0.5, 0.2, "data") for pair in ("ab", "bc")], doubtful=["bc"]))
    clear, doubtful = (bytes.fromhex(page.get_attribute(f"#edge{k} path", "stroke")[1:]) for k in (0, 1))
    assert all(pale > full for pale, full in zip(doubtful, clear, strict=True))


def test_search_finds_a_node(page):
    page.fill("#search", "RECO")
    assert page.locator(".node:not(.dim) text").all_text_contents() == ["recovery"]
    page.press("#search", "Enter")
    assert page.inner_text("#panel h3") == "recovery"


def test_the_graph_zooms_and_moves(page):
    start = node(page, "dose").bounding_box()
    page.click("#zoom-in")
    zoomed = node(page, "dose").bounding_box()
    assert zoomed["width"] > 1.3 * start["width"]
    page.mouse.move(100, 400)
    page.mouse.down()
    page.mouse.move(160, 400, steps=3)
    page.mouse.up()
    assert node(page, "dose").bounding_box()["x"] == pytest.approx(zoomed["x"] + 60, abs=2)
    page.click("#zoom-fit")
    assert node(page, "dose").bounding_box() == pytest.approx(start)


def test_the_edge_table_sorts_numbers_as_numbers_with_gaps_last(page):
    heading = page.locator("#edge-table th", has_text="weight")
    heading.click()
    assert texts(page, "#edge-table td:nth-child(3)") == ["-0.30", "+0.40", "+0.70", ""]
    heading.click()
    assert texts(page, "#edge-table td:nth-child(3)") == ["+0.70", "+0.40", "-0.30", ""]


def test_a_full_result_has_every_section_and_a_curve_for_each_edge(opened):
    result = cv.load(EXAMPLE)
    page = opened(result)
    assert texts(page, "nav a") == texts(page, "h2")
    assert {"Notes", "Edges", "Domains", "Modalities", "Fitted curves", "Training"} < set(texts(page, "h2"))
    assert page.locator("#curves img").count() == len(result.edges)
    assert page.locator("#training img").count() == len({name for solve in result.training.history for name in solve})
    assert page.locator("img:not([loading=lazy])").count() == 0
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.inner_text("#reproduce code").startswith("causalvae learn DATA.csv --seed 0 --bootstrap 2")
    page.locator("#edge-table tbody tr").first.click()
    assert page.get_attribute("#panel img", "alt") == f"{result.edges.target[0]} against {result.edges.source[0]}"


def test_an_empty_graph_says_so(opened, result_with):
    assert "No edges were found" in opened(result_with(NODES, [])).inner_text("#notes")


def test_tab_reaches_every_control_in_order_and_leaves_the_page(opened):
    page = opened(cv.load(EXAMPLE))
    page.click("#checks summary")
    page.evaluate("""() => {
        const all = document.querySelectorAll("a, button, input, summary, th, #edge-table tbody tr");
        [window.controls, window.reached] = [[...all].filter((part) => part.checkVisibility()), []];
        controls[0].focus();
        addEventListener("focusin", ({ target }) => reached.push(controls.indexOf(target)));
    }""")
    count = page.evaluate("controls.length")
    for _ in range(2 * count):  # a table that scrolls may be a stop too
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement == document.body"):
            break
    else:
        pytest.fail("the focus is trapped")
    assert [k for k in page.evaluate("reached") if k >= 0] == list(range(1, count))


def test_the_keyboard_sorts_opens_an_edge_and_returns(page):
    page.locator("#edge-table th", has_text="strength").press("Space")
    assert texts(page, "#edge-table td:nth-child(4)") == ["0.100", "0.200", "0.300", "0.500"]
    page.locator("#edge-table th").last.focus()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#panel h3") == "dose → recovery"
    playwright.expect(page.locator("#panel h3")).to_be_in_viewport()
    for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):  # to dose, past its cause, to the edge from that cause
        page.keyboard.press(key)
    assert page.inner_text("#panel h3") == "age → dose"
    page.keyboard.press("Escape")
    assert page.inner_text(":focus").split()[:2] == ["dose", "recovery"]


# Points of an edge that no node covers, and that are clear of the other edges given.
POINTS_ON_EDGE = """([edge, rivals]) => {
    const along = (k, count) => {
        const line = document.querySelector(`#edge${k} path`);
        return Array.from({ length: count }, (_, step) =>
            line.getPointAtLength(line.getTotalLength() * (step + 0.5) / count).matrixTransform(line.getScreenCTM()));
    };
    const others = rivals.flatMap((k) => along(k, 250));
    return along(edge, 4).map(({ x, y }) => [Math.round(x), Math.round(y)])
        .filter(([x, y]) => others.every((other) => Math.hypot(other.x - x, other.y - y) > 4))
        .filter(([x, y]) => document.elementFromPoint(x, y)?.matches("#canvas .edge *"));
}"""


@with_either_layout
def test_in_a_dense_graph_a_click_on_a_lit_edge_opens_that_edge(opened, result_with, graphviz, monkeypatch):
    if not graphviz:
        monkeypatch.setenv("PATH", "")
    rng, names = random.Random(0), [f"x{k}" for k in range(24)]
    pairs = rng.sample(list(itertools.combinations(names, 2)), 90)
    result = result_with(names, [(*pair, 0.5, rng.random(), "data") for pair in pairs])
    page, edges, clicks, covered = opened(result), result.edges, 0, 0
    for name in ("x3", "x12"):
        lit = edges.index[(edges.source == name) | (edges.target == name)].tolist()
        centre = page.locator(f"#node{names.index(name)}").bounding_box()
        for k in lit:
            for x, y in page.evaluate(POINTS_ON_EDGE, [k, [other for other in lit if other != k]]):
                page.mouse.click(centre["x"] + centre["width"] / 2, centre["y"] + centre["height"] / 2)
                covered += page.evaluate("([x, y]) => !!document.elementFromPoint(x, y).closest('.dim')", [x, y])
                page.mouse.click(x, y)
                assert page.inner_text("#panel h3") == f"{edges.source[k]} → {edges.target[k]}"
                clicks += 1
    assert clicks >= 20 and covered >= 5, "the graph must be dense enough for dimmed edges to lie on top"


def test_a_node_links_to_its_edges_and_stability_is_rounded_one_way(opened, result_with):
    page = opened(result_with(NODES, EDGES, shares={("age", "dose"): 0.125}))
    in_table = page.inner_text("#edge-table td:nth-child(6)")
    node(page, "dose").click()
    assert page.inner_text("#panel .causes a") == f"weight +0.70, strength 0.500, stability {in_table}"
    page.click("#panel .causes a")
    assert page.inner_text("#panel h3") == "age → dose"
    assert page.inner_text("#panel li:has-text('stability')").split() == ["stability", in_table]


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(page):
    start = node(page, "dose").bounding_box()["width"]
    node(page, "dose").hover()
    page.mouse.wheel(0, 60)
    page.wait_for_function("scrollY == 60")
    assert node(page, "dose").bounding_box()["width"] == pytest.approx(start, abs=0.01)
    before = page.get_attribute("#canvas svg", "viewBox")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -60)
    page.keyboard.up("Control")
    playwright.expect(page.locator("#canvas svg")).not_to_have_attribute("viewBox", before)
    assert node(page, "dose").bounding_box()["width"] > 1.1 * start


@pytest.mark.parametrize("tab", ["desktop", "phone"], indirect=True)
def test_the_first_screen_says_how_far_to_trust_the_graph(opened):
    record = cv.load(EXAMPLE)._record
    misfit = dataclasses.replace(record.checks.nodes[0], flagged=True)
    record = dataclasses.replace(
        record,
        graph=dataclasses.replace(
            record.graph, edges=(dataclasses.replace(record.edges[0], support="doubtful"), *record.edges[1:])
        ),
        checks=dataclasses.replace(record.checks, nodes=(misfit,)),
        dependent_rows="Each row follows from the last.",
    )
    page = opened(cv.Result(view_of(record)))
    for words in ("Each row follows from the last.", f"fits {misfit.node} poorly", "could explain 1 of 6 edges"):
        playwright.expect(page.locator("header li", has_text=words)).to_be_in_viewport(ratio=1)


def test_a_filter_is_told_in_the_edges_section_and_in_print(opened, result_with):
    page = opened(result_with(NODES, EDGES).narrow(min_strength=0.15))
    assert texts(page, "#edges .filter:visible") == ["Showing the 3 edges of strength 0.15 or more."]
    page.fill("#min-strength", "0.25")
    page.emulate_media(media="print")
    printed = page.inner_text("#graph"), page.inner_text("#edges")
    page.emulate_media(media="null")
    assert all("Filtered to 2 of 3 edges: those of strength 0.25 or more." in text for text in printed)
    assert page.inner_text("#reproduce code").endswith("causalvae show result.json --min-strength 0.15")


def test_ranges_name_their_domain(opened):
    result = cv.load(EXAMPLE)
    assert f"those of the reference domain, {result._record.domains[0]}," in opened(result).inner_text("#columns")


def swipe(page, *fingers):
    """Each finger goes from its first point to its second, as real touches."""
    session = page.context.new_cdp_session(page)
    for step in range(9):
        points = [{"x": a + (c - a) * step / 8, "y": b + (d - b) * step / 8} for (a, b), (c, d) in fingers]
        session.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()


@on_a_phone
def test_on_a_phone_two_fingers_zoom_and_one_scrolls_the_page(page):
    y, start = page.locator("#canvas").bounding_box()["y"] + 150, node(page, "dose").bounding_box()["width"]
    swipe(page, ((160, y), (100, y)), ((220, y), (280, y)))
    assert node(page, "dose").bounding_box()["width"] > 1.5 * start
    assert page.evaluate("[scrollY, visualViewport.scale]") == [0, 1]
    zoomed = page.get_attribute("#canvas svg", "viewBox")
    swipe(page, ((200, y), (200, y - 140)))
    page.wait_for_function("scrollY > 80")
    assert page.get_attribute("#canvas svg", "viewBox") == zoomed


@on_a_phone
def test_on_a_phone_a_tap_shows_the_panel_beside_the_node(page):
    node(page, "dose").tap()
    for part in (node(page, "dose"), page.locator("#panel h3"), page.locator("#panel .effects a")):
        playwright.expect(part).to_be_in_viewport(ratio=0.99)


def test_the_edge_table_wraps_its_headings_to_fit_a_narrow_window(browser, tmp_path):
    data = cv.simulate(nodes=4, rows=200).data.add_prefix("household_")
    cv.learn(data, mechanism="linear", hidden="off").save(path := tmp_path / "report.html")
    with browser.new_page(offline=True, viewport={"width": 1100, "height": 850}) as page:
        page.goto(path.as_uri())
        assert page.eval_on_selector("#edge-table", "table => table.getBoundingClientRect().right") <= 1100


@on_a_phone
def test_on_a_phone_no_cell_lies_off_the_screen(opened):
    page = opened(cv.load(EXAMPLE))
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    sides = page.eval_on_selector_all("th, td", "all => all.map(cell => cell.getBoundingClientRect().right)")
    assert max(sides) <= page.viewport_size["width"]
    label = page.eval_on_selector("#edge-table td:nth-child(5)", "cell => getComputedStyle(cell, '::before').content")
    assert "direction" in label


@with_either_layout
def test_a_wide_hidden_cause_lights_its_columns_and_opens_its_edges(opened, result_with, graphviz, monkeypatch):
    if not graphviz:
        monkeypatch.setenv("PATH", "")
    names = [f"x{k}" for k in range(16)]
    edges = [
        ("x0", "x15", 0.5, 0.9, "data"),
        *((MARKUP, name, 0.5, 0.5 - k / 50, "data") for k, name in enumerate(names[:14])),
    ]
    page = opened(result_with(names, edges, hidden=[MARKUP], reading_noise={"x1": 0.3}))
    page.locator("#node16").click()
    assert texts(page, "#panel .effects button") == names[:14] and page.locator(".node.dim").count() == 2
    page.locator("#hidden-table tbody tr").nth(1).click()
    assert texts(page, "#panel h3 button") == [MARKUP, "x1"]
    page.locator("#panel h3 button").last.click()
    assert "30% of its variance is measurement error" in page.inner_text("#panel") and page.title() == "Causal graph"
    page.fill("#min-strength", "0.45")
    assert page.locator("#hidden-table tbody tr:visible").count() == 3
    assert drawn_words(page).count("H1") == 3 and "H1: acts on 3 columns" in drawn_words(page)
    assert page.inner_text("#edge-count") == "1 of 1 edge, and 3 of 14 at hidden causes"


def drawn_words(page):
    shown = "all => all.filter(t => !t.closest('[hidden]') && !t.children.length).map(t => t.textContent.trim())"
    return page.eval_on_selector_all("#canvas text, #canvas tspan", shown)


@pytest.fixture(scope="module")
def in_time():
    """Rain has a past, and raises the level at once (strongly) and a step later (weakly)."""
    shocks, noise = np.random.default_rng(0).normal(size=(2, 600))
    rain = scipy.signal.lfilter([1], [1, -0.4], shocks)
    table = pd.DataFrame({"t": range(600), "rain": rain, "level": 2 * rain + 0.5 * np.roll(rain, 1) + noise})
    return cv.learn(table, time="t", lags=1, require="rain->level", mechanism="linear", hidden="off")


@with_either_layout
def test_lags_a_columns_past_and_the_steps_follow_the_filters(opened, in_time, graphviz, monkeypatch):
    if not graphviz:
        monkeypatch.setenv("PATH", "")
    page = opened(in_time)
    assert {"lag 0, 1", "past"} <= set(drawn_words(page))
    assert page.locator("#unrolled g:not([hidden])").count() == 3
    page.fill("#min-strength", "0.5")
    assert "lag 0" in drawn_words(page) and "past" not in drawn_words(page)
    assert (
        page.locator("#unrolled g:not([hidden])").count() == page.locator("#edge-table tbody tr:visible").count() == 1
    )
    page.locator("#edge-table tbody tr:visible").click()
    assert page.inner_text("#panel li").split() == ["lag", "0"]


def test_a_correction_in_time_names_its_lag(opened, in_time):
    page = opened(in_time)
    page.locator("#edge-table tbody tr", has_text="level").last.click()
    page.click("#panel >> text=Forbid it")
    assert unquote(page.get_attribute("#download", "href")).endswith('forbid = [["rain@1","level"]]\n')


def test_zooming_keeps_the_picked_node_in_view(page):
    node(page, "alone").click()
    for _ in range(5):
        page.click("#zoom-in")
    shape, canvas = node(page, "alone").bounding_box(), page.locator("#canvas").bounding_box()
    assert shape["x"] + shape["width"] / 2 == pytest.approx(canvas["x"] + canvas["width"] / 2, abs=3)


def test_enter_steps_through_the_matches_whatever_is_picked(page):
    page.fill("#search", "ose")
    node(page, "dose").click()
    page.locator("#panel .causes button").click()
    page.press("#search", "Enter")
    assert page.inner_text("#panel h3") == "dose"
    page.fill("#search", "o")
    for name in ("dose", "recovery"):
        page.keyboard.press("Enter")
        assert page.inner_text("#panel h3") == name


def test_back_undoes_each_choice(page):
    node(page, "dose").click()
    page.click("#panel .causes a")
    page.go_back()
    playwright.expect(page.locator("#panel h3")).to_have_text("dose")
    page.go_back()
    playwright.expect(page.locator("#panel h3")).to_have_count(0)
    assert page.locator(".dim").count() == 0
    page.go_forward()
    playwright.expect(page.locator("#panel h3")).to_have_text("dose")


@on_a_phone
def test_on_a_phone_the_matches_lie_under_the_search_box_and_above_the_keyboard(page):
    page.fill("#search", "o")
    matches = page.locator("#panel li")
    assert matches.count() == 4 and 0 < page.locator("#search").bounding_box()["y"] < matches.first.bounding_box()["y"]
    assert matches.last.bounding_box()["y"] < 0.55 * page.viewport_size["height"]


def test_in_print_no_heading_covers_the_text(page):
    page.emulate_media(media="print")
    positions = page.eval_on_selector_all("th", "all => all.map(cell => getComputedStyle(cell).position)")
    page.emulate_media(media="null")
    assert set(positions) == {"static"}
