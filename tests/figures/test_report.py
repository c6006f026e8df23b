"""The report, opened in a real browser."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from graphbert_cli.figures import node_map, style
from graphbert_cli.figures.node_map import NodeMap
from graphbert_cli.figures.report import write_report
from tests.figures.made_runs import AWKWARD, make_run

PLOT = "document.getElementById('plot')"
# Where on the screen a node of the map is.
SPOT = f"""(id) => {{
  const data = JSON.parse(document.getElementById('map-data').textContent);
  const row = data.nodes.id.indexOf(id);
  const area = {PLOT}.querySelector('.nsewdrag').getBoundingClientRect();
  const share = (at, [low, high]) => (at - low) / (high - low);
  return [area.left + area.width * share(data.x[row], {PLOT}.layout.xaxis.range),
          area.bottom - area.height * share(data.y[row], {PLOT}.layout.yaxis.range)];
}}"""


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-3d-apis"])


@contextmanager
def opened(browser, run):
    """The run's report. On leaving, the page must have logged no error and fetched nothing."""
    picture = style.as_png(style.blank_figure("curves", (1, 1)))
    path = write_report(run.path / "report.html", run, NodeMap.of(run), {"learning": picture})
    page, errors, requests = browser.new_page(offline=True), [], []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("#plot[data-ready]")
    yield page
    assert page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True]
    page.close()
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def search(page, query):
    page.fill("#query", query)
    page.press("#query", "Enter")


def hover(page, node):
    page.evaluate(f"{PLOT}.scrollIntoView()")
    page.mouse.move(*page.evaluate(SPOT, node))
    page.wait_for_function(
        "(id) => document.querySelector('#tooltip:not([hidden]) dd')?.textContent === id", arg=node
    )
    return page.locator("#tooltip dd").all_text_contents()


def test_the_page_is_complete_and_users_text_stays_text(browser):
    run = make_run(classes=AWKWARD, ids=AWKWARD, columns=AWKWARD, repeats=2)
    with opened(browser, run) as page:
        scores = page.text_content("#scores")
        for fact in ("81.0% ± 1.4", "71.2% to 88.8%", "95.0%", "does not beat: linear model"):
            assert fact in scores
        assert page.text_content("pre") == run.details["repeat_command"]
        assert page.locator("#warnings p").all_text_contents() == run.details["data"]["warnings"]
        assert page.locator("#data code").all_text_contents() == [*AWKWARD, "topic"]
        assert page.locator("#classes td:first-child").all_text_contents() == AWKWARD
        assert sorted(page.locator("#legend span").all_text_contents()) == sorted(AWKWARD)

        first = [AWKWARD[0], f"about {AWKWARD[0]}", AWKWARD[0], AWKWARD[1], "87.5%", "test"]
        assert hover(page, AWKWARD[0]) == first
        whole = np.ptp(page.evaluate(f"{PLOT}.layout.yaxis.range"))
        for text in AWKWARD[1:4]:
            search(page, text)
            card = [text, f"about {text}", text, text, "87.5%", "test"]
            assert page.locator("#found dd").all_text_contents() == card == hover(page, text)
        assert np.ptp(page.evaluate(f"{PLOT}.layout.yaxis.range")) < whole
        search(page, "<img")
        assert page.text_content("#found") == f"No node has the id “<img”. Similar ids:{AWKWARD[1]}"
        page.click("#mistakes button")
        assert page.locator("#found dd").all_text_contents() == first

        page.click("#reset")
        page.select_option("#colouring", "right or wrong")
        page.click("#legend button")
        page.wait_for_function("document.querySelectorAll('#plot .point').length === 1")
        before = np.ptp(page.evaluate(f"{PLOT}.layout.xaxis.range"))
        box = page.locator("#plot").bounding_box()
        page.mouse.move(box["x"] + 100, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 250, box["y"] + 250, steps=2)
        page.mouse.up()
        page.wait_for_function(f"{PLOT}.layout.xaxis.range.reduce((a, b) => b - a) < {before / 2}")


def test_a_large_sample_of_numbers_works_without_webgl(browser, monkeypatch):
    monkeypatch.setattr(node_map, "lay_out", lambda vectors: vectors[:, :2])
    with opened(browser, make_run(task="regress", count=4001, total=50_000)) as page:
        assert page.locator("#plot .point").count() == 4001
        search(page, "n49999")
        assert "is a sample of 4,001 of the 50,000 nodes" in page.text_content("#found")
