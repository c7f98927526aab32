"""The report in headless Chromium, used as a reader would use it."""

import math
import shutil
from pathlib import Path

import pytest

import causalvae as cv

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
EXAMPLE = Path(__file__).parents[1] / "result" / "saved" / "format-1.json"


@pytest.fixture(scope="module")
def tab():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser.new_page(offline=True, viewport={"width": 1300, "height": 850})
        browser.close()


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a result's report, and afterwards checks that it raised no error and asked for no other file."""
    path, trouble = tmp_path / "report.html", []

    def on_request(request):
        if request.url != path.as_uri() and not request.url.startswith("data:"):
            trouble.append(request.url)

    def on_error(error):
        trouble.append(error)

    def open_report(result):
        result.save(path)
        tab.goto(path.as_uri())
        return tab

    tab.on("request", on_request)
    tab.on("pageerror", on_error)
    yield open_report
    tab.remove_listener("request", on_request)
    tab.remove_listener("pageerror", on_error)
    assert trouble == []


@pytest.fixture
def page(opened, result_with):
    return opened(result_with(NODES, EDGES, shares=SHARES))


def node(page, name):
    return page.locator(f"#node{NODES.index(name)}")


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


@pytest.mark.parametrize("graphviz", [pytest.param(True, marks=pytest.mark.needs("dot")), False])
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
    assert texts(page, "h2") == [
        *(
            "Notes",
            "Edges",
            "Model checks",
            "Domains",
            "Modalities",
            "Columns",
            "Fitted curves",
            "Training",
            "Reproduce",
        )
    ]
    assert page.locator("#curves img").count() == len(result.edges)
    assert page.locator("#training img").count() == len({name for solve in result.training.history for name in solve})
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.inner_text("#reproduce code").startswith("causalvae learn DATA.csv --seed 0 --bootstrap 2")
    page.locator("#edge-table tbody tr").first.click()
    assert page.get_attribute("#panel img", "alt") == f"{result.edges.target[0]} against {result.edges.source[0]}"


def test_an_empty_graph_says_so(opened, result_with):
    assert "No edges were found" in opened(result_with(NODES, [])).inner_text("#notes")
