import os
import shutil
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import sen12builder
from helpers import run
from sen12builder.bands import MASK_CLASSES
from sen12builder.imaging.colours import radar_colour
from sen12builder.masks.masker import Masker
from sen12builder.recipe import Recipe
from sen12builder.report import report
from sen12builder.sites.site import Site
from sen12builder.sites.splits import fit_blocks
from sen12builder.sources.assembly import assembling
from sen12builder.storage.addresses import locate
from sen12builder.store.frames import Timeline
from sen12builder.store.manifest import Manifest
from sen12builder.store.state import Days, SiteState
from sen12builder.store.unbuilt import Unbuilt
from sen12builder.torch import Sen12Dataset
from simulated import Place

HOSTILE = '</script><img src=x onerror="document.title=1">'
LEAST_CONTRAST = """() => {
  const light = (colour) => {
    const linear = colour.match(/[\\d.]+/g).map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const paper = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour.endsWith(", 0)") ? paper(node.parentElement) : colour;
  };
  const ratios = [...document.querySelectorAll("body :is(p, a, b, em, td, code, small, .faint):not(svg *)")]
    .map((node) => light(getComputedStyle(node).color) / light(paper(node)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Sites of four patches. One date lacks radar, one has a cloud in one patch, one has snow, and one has a gap."""
    location = locate(tmp_path_factory.mktemp("report") / "troubled")
    place = Place("", 2, 45, size=512, dates=1)
    clear = replace(place.optical_frame(0), scl=np.full((512, 512), 4, "uint8"))
    masker = Masker.of("scl", ())
    recipe = Recipe(start="2023-05", end="2023-07", masker="scl")
    Manifest(recipe, fit_blocks([], recipe), masker.version, ("Simulated for a test.",)).save(location)
    grids = [place.grid.window(0, columns, 512, 512) for columns in (0, 600, 5000)]
    sites = [Site("a", grids[0], HOSTILE, "train"), Site("b", grids[1], "b", "test"), Site("c", grids[2], "c", "none")]
    for site in sites:
        with assembling(location, site, recipe, masker) as assembler:
            for number in range(6 if site.id == "a" else 1):
                scl, pixels = clear.scl.copy(), np.minimum(clear.pixels, 900)
                scl[:200, :200] = {1: 9, 2: 11}.get(number, 4)
                pixels[:, :8] *= number != 3
                taken = replace(clear.acquisition, time=clear.acquisition.time + number * 12 * 86400)
                assembler.add(
                    assembler.prepare_optical(
                        replace(clear, acquisition=taken, scl=scl, pixels=pixels, valid=pixels[0] > 0)
                    )
                )
                assembler.add(assembler.prepare_radar(replace(place.radar_frame(0), acquisition=taken)))
            slots = range(number + 1)
            timeline = Timeline(slots, slots, [*slots[:-1], -1])
            assembler.writer.publish(assembler.finish(timeline, SiteState(Days.asked_by(recipe), int(site.id == "a"))))
    Unbuilt(Site("d", place.grid), "<b>HTTP 503</b>").save(location, "failed")
    run("report", location)
    return location.root


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser, troubled):
    page = browser.new_page(offline=True, base_url=(troubled / "report").as_uri() + "/")
    troubles = []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("requestfailed", lambda request: "ABORTED" in request.failure or troubles.append(request.url))
    yield page
    page.close()
    assert not troubles


def test_the_targets_and_their_patches_are_the_loaders(page, troubled):
    data = Sen12Dataset(troubled, "train", varies=False, bands="B02")
    loaded = defaultdict(list)
    for sample in data:
        loaded[str(np.datetime64(int(sample["target_time"]), "s"))[:10]].append(sample["window"].tolist())
    page.goto("sites/a.html")
    corners = "date => [...date.querySelectorAll('rect')].map(({x, y}) => [y.baseVal.value, x.baseVal.value])"
    assert {date.get_attribute("id"): date.evaluate(corners) for date in page.locator(".date.target").all()} == loaded
    assert len(loaded["2023-05-14"]) == 3 and "2023-07-01" not in loaded
    page.goto("index.html")
    assert page.locator("#splits tr").nth(1).inner_text().split() == [
        "train",
        "1",
        "6",
        f"{len(loaded)}",
        f"{len(data)}",
    ]


def test_the_first_page_says_what_it_is_and_what_to_do(page, troubled):
    page.goto("index.html")
    assert page.inner_text("h1") == page.title() == "troubled" and "is simulated" in page.inner_text("header")
    assert "none" in page.inner_text("#splits") and not page.locator("img").count()
    faults = page.inner_text("#faults")
    assert all(
        part in faults for part in ("Splits leak: 1 site", "<b>HTTP 503</b>", "Frames lost", "no radar: 2 sites")
    )
    assert f"sen12builder remove {troubled} a\n" in faults and f"sen12builder build --out {troubled}" in faults
    line = page.inner_text("#suspects code >> nth=-1")
    assert line == "--exclude a/2023-06-07"
    assert len(Sen12Dataset(troubled, "train", task="sar2optical", exclude=line.split()[1])) == 15
    page.click("#suspects a")
    assert "no data in 2%" in page.inner_text(".date:target")


def test_the_map_leads_to_sites_and_the_filter_outlasts_a_visit(page):
    page.goto("index.html")
    page.fill("#filter", "onerror")
    assert page.locator("#sites tbody tr").count() == 1 and page.text_content("#map a title") == f"{HOSTILE} (train)"
    page.click("#map a")
    page.wait_for_url("**/a.html")
    assert page.inner_text("h1") == page.title() == HOSTILE
    page.go_back()
    assert page.input_value("#filter") == "onerror" and page.locator("#sites tbody tr").count() == 1


def test_the_filters_and_the_enlarged_view(page):
    page.goto("sites/a.html")
    assert page.locator(".month h2").all_inner_texts() == ["May 2023", "June 2023", "July 2023"]
    for kind, days in (("snow", ["2023-05-26"]), ("suspect", ["2023-06-07"])):
        page.check(f"[value={kind}]")
        assert page.locator(".date:visible a").all_inner_texts() == days and page.locator(".month:visible").count() == 1
    page.check("[value=all]")
    page.click("[id='2023-06-19'] button")
    assert page.locator("#panels section:visible").count() == 5
    page.keyboard.press("ArrowRight")
    assert "2023-07-01" in page.inner_text("#caption") and "has no radar" in page.inner_text("#panels")
    page.keyboard.press("5")
    shown = page.locator("#panels img:visible")
    assert shown.get_attribute("alt") == "scl" and shown.bounding_box()["width"] >= 512
    assert shown.evaluate("async image => (await image.decode(), image.naturalWidth)") == 512
    page.keyboard.press("Escape")
    assert not page.is_visible("#viewer")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("address", ["index.html", "sites/a.html"])
def test_pages_fit_a_phone_and_can_be_read(page, address, scheme):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto(address)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert all(row.bounding_box()["height"] < 35 for row in page.locator("tr").all())
    assert page.evaluate(LEAST_CONTRAST) >= 4.5


def test_printing_keeps_the_pictures(page):
    page.goto("sites/a.html")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.loading !== 'lazy')")
    assert page.pdf().count(b"/DCTDecode") >= 2


def test_writing_again_removes_what_is_gone_and_restores_what_is_missing(small_dataset, tmp_path):
    dataset = shutil.copytree(small_dataset, tmp_path / "dataset")

    def pages(**options):
        report(dataset, tmp_path / "out", quiet=True, **options)
        return sorted(path.name for path in (tmp_path / "out/sites").iterdir())

    assert pages(timelines=0, sites=["b", "d"]) == ["b", "b.html", "d", "d.html"]
    lost = [tmp_path / "out/sites/b.html", next(tmp_path.glob("out/sites/b/*/3-radar.jpg"))]
    for path in lost:
        path.unlink()
    sen12builder.remove(dataset, "d")
    assert pages(timelines=0) == ["b", "b.html"] and all(path.exists() for path in lost)
    assert len(pages()) == 8


def test_a_notebook_shows_the_summary(troubled):
    shown = sen12builder.open(troubled)._repr_html_()
    assert "<h1>troubled</h1>" in shown and "is simulated" in shown and "<script" not in shown


def test_no_colour_of_radar_is_like_a_masks():
    decibels = np.stack(np.meshgrid(*[np.linspace(-35, 5, 80)] * 2))
    colours = radar_colour(decibels).astype(int)
    for kind in MASK_CLASSES:
        assert not kind.hides_ground or abs(colours - kind.colour[:3]).max(-1).min() > 15
