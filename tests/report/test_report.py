import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from helpers import run
from sen12builder.imaging.colours import radar_colour
from sen12builder.report import report
from simulated import Place, five_places, store

HOSTILE = '</script><img src=x onerror="document.title=1">'


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page(offline=True)
        troubles = []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("requestfailed", lambda request: troubles.append(request.url))
        yield page
        assert not troubles


def test_the_report_in_a_browser(tmp_path, page):
    hostile = Place(HOSTILE, 1, 47.5)
    # Its first rows have no data, which makes its frames suspect.
    rows_without_data = round((hostile.area.top - hostile.grid.top) / 10) + 4
    for date in hostile.series:
        date.bands["B02"][:rows_without_data] = 0
    store(tmp_path / "out", [five_places()[1], hostile, Place("<b>sea</b>", -30, 40, dates=0)])
    run("report", tmp_path / "out")
    page.goto((tmp_path / "out/report/index.html").as_uri())
    rows = page.locator("#sites tbody tr")
    assert rows.first.locator("td").nth(1).inner_text() == HOSTILE and rows.count() == 2
    assert page.title() == "Dataset report" and not page.locator("img").count()
    assert "no optical acquisitions" in page.inner_text("#unbuilt") and "multitemporal" in page.inner_text("#samples")
    assert page.evaluate("map.getContext('2d').getImageData(5 * 184, 5 * 42.5, 1, 1).data[3]") == 255
    page.fill("#filter", "onerror")
    assert rows.count() == 1
    page.click("#sites a")
    page.wait_for_load_state()
    assert page.inner_text("h1") == page.title() == HOSTILE and not page.locator("img").count()
    assert page.locator("h2").first.inner_text() == "Suspect frames"
    page.goto((tmp_path / "out/report/sites/b.html").as_uri())
    assert (page.locator("figure").count(), page.locator("figure.target").count()) == (6, 2)
    cloudy = page.locator("figure:not(.target)").first
    overlaid = cloudy.screenshot()
    page.uncheck("#overlay")
    assert not page.locator(".mask").first.is_visible() and cloudy.screenshot() != overlaid


def test_only_the_most_suspect_and_named_sites_get_timelines(dataset, tmp_path):
    for options, count in (({"timelines": 1}, 1), ({"timelines": 0, "sites": ["punjab"]}, 2)):
        report(dataset, tmp_path, **options)
        assert len(list(tmp_path.glob("sites/*.html"))) == count


def test_a_thumbnail_does_not_blend_in_absent_radar(tmp_path):
    place = Place("a", 2, 45, size=260, dates=1)
    place.series[0].power[:] = 0.1
    place.series[0].power[:, ::2] = np.nan
    report(store(tmp_path / "out", [place]))
    sheet = np.asarray(Image.open(next(tmp_path.glob("out/report/sites/*radar.jpg"))))
    np.testing.assert_allclose(sheet[60, 60], radar_colour(np.full((2, 1, 1), -10))[0, 0], atol=3)
