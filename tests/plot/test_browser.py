"""The report, in a real browser."""

import shutil

import pandas as pd
import pytest

import pcfmix as pm
from tests.plot.samples import HOSTILE, rows, values

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LONG = "x" * 300
RESULTS = {
    "selection": lambda: pm.select(pd.Series(values(), name=HOSTILE + LONG), range(1, 4)),
    "columns": lambda: pm.fit(pd.DataFrame(rows(3), columns=[HOSTILE, LONG, "长度"]), 2),
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.mark.parametrize("kind", RESULTS)
def test_the_report_fits_any_screen_offline_and_names_stay_text(browser, kind, tmp_path):
    path = tmp_path / "report.html"
    pm.plot.report(RESULTS[kind](), path, command=f"pcfmix fit {HOSTILE} {LONG}")
    name, pictures = HOSTILE.replace("\x1b", r"\x1b"), set()
    for width in (1280, 360):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        requests, complaints = [], []
        page.on("request", requests.append)
        page.on("console", complaints.append)  # such as a load that the page's policy blocked
        page.goto(path.as_uri())

        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [r.url for r in requests if not r.url.startswith("data:")] == [path.as_uri()]
        assert complaints == []
        assert page.locator("script, img:not(picture > img)").count() == 0
        for text in (page.title(), page.inner_text("body"), page.inner_text("pre")):
            assert name in text
        assert page.locator(".answer").bounding_box()["y"] < 800
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        pictures.add(page.evaluate("document.images[0].currentSrc"))
        page.close()
    assert len(pictures) == 2
