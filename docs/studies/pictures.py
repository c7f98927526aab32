"""Redraws the manual's pictures of the farmers' graph and of the Sachs report. Needs dot, chromium and the dev extra.

python docs/studies/pictures.py
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import causalvae as cv
from causalvae import datasets

PICTURES = Path(__file__).resolve().parents[1] / "pictures"

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    datasets.load("sachs-baseline").data.to_csv("sachs.csv", index=False)
    result = cv.learn("sachs.csv")
    farmers = cv.learn(datasets.load("insurance").data, randomised="opt_out", after="insured")
    farmers.save(PICTURES / "insurance.svg")
    result.save("report.html")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.set_viewport_size({"width": 1150, "height": 860})
        page.goto(Path("report.html").resolve().as_uri())
        page.locator("#edge-table tbody tr").first.click()
        page.evaluate("scrollTo(0, 0)")
        page.click("#zoom-fit")
        page.screenshot(path=PICTURES / "report.png")
