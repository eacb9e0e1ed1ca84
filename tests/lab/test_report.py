import csv
import shutil
import tomllib

import attrs
import pytest
from playwright.sync_api import sync_playwright

import slsforge as sf
from slsforge.lab import Grid, Study, problems, run_study

ODD = '=1+1 <img src=x onerror="document.title=1"> $\\frac$ [/b] 名'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    study = Study(
        name=ODD,
        recipes=[
            sf.recipe("xnes").replace(name=ODD),
            Grid("cma-es", {"step": ["constant", "cumulative"]}),
        ],
        paths=[("ml-eda", "eda-discarded")],
        problems=["cigar", attrs.evolve(problems.problem("sphere"), name=ODD, group=ODD)],
        dimensions=2,
        instances=5,
        budget=400,
    )
    run_study(study, folder, workers=1)
    return folder


def test_names_stay_text_in_the_tables(folder):
    for name in ("results.csv", "running-times.csv", "recipes.csv"):
        with (folder / name).open(encoding="utf-8") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert f"'{ODD}" in cells
        assert ODD not in cells


def test_the_page_in_a_browser(folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "This test needs Chromium on the PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_context(
            offline=True, permissions=["clipboard-read", "clipboard-write"]
        ).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert page.title().startswith(ODD)
        assert page.inner_text("h1") == ODD
        assert page.locator("h2").first.inner_text() == "Findings"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        page.locator("table a", has_text="onerror").first.click()
        page.locator("#recipe-0 button").click()
        page.get_by_text("Copied").wait_for()
        copied = page.evaluate("navigator.clipboard.readText()")
        assert sf.Recipe.from_data(tomllib.loads(copied)) == sf.recipe("xnes")
        assert all(url.startswith(("file:", "data:")) for url in requests)
        browser.close()
