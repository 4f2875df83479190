import json
import multiprocessing
import time

import sen12builder
from helpers import QUICK, build_arguments, run, write_regions
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site
from sen12builder.support.runtime import cores
from simulated import Place


def test_plan_reads_no_pixel_and_foresees_the_download_of_a_snapped_site(provider, tmp_path):
    place = Place("snapped", 0, 0, size=512, dates=7, margin=0)
    place.grid = Tile(32631, 4, 50).cell(3, 3, 512)
    place.add_to(provider.archive)
    write_sites(
        [Site("snapped", place.grid), Site("sea", Tile(32626, 4, 40).cell(3, 3, 512))], tmp_path / "sites.geojson"
    )
    _, *options = build_arguments(
        provider, tmp_path, tmp_path / "out", [place], regions=tmp_path / "sites.geojson", size=512
    )
    figures = json.loads(run("plan", *options, "--json").partition("\n}")[0] + "}")
    assert (figures["optical_dates"], figures["radar_dates"], figures["median_gap_days"]) == (7, 7, 1.29)
    assert figures["empty"] == {"sea": "no optical acquisitions"}
    assert not provider.ranges() and not (tmp_path / "out").exists()
    provider.reset()
    sen12builder.build(
        tmp_path / "sites.geojson", tmp_path / "out", catalog=provider.profile(), **QUICK | {"size": 512}
    )
    assert abs(figures["download_bytes"] / provider.counts["bytes"] - 1) < 0.25
    assert abs(figures["stored_bytes"] / sen12builder.open(tmp_path / "out").sites.bytes.sum() - 1) < 0.5

    import tifffile

    for band in ("B02", "B03", "B04", "B08"):
        assert len(provider.ranges(band)) == 7
        for path, (start, stop) in provider.ranges(band):
            with tifffile.TiffFile(provider.folder / path.removeprefix("/blob/")) as file:
                assert stop - start in file.pages.first.databytecounts


def test_a_forked_child_can_use_dask_after_its_parent_has(stocked, tmp_path):
    def survey():
        sen12builder.survey(regions, catalog=stocked.profile(tmp_path), quiet=True, **QUICK)

    regions = write_regions(tmp_path / "regions.geojson", stocked.places[:1])
    survey()
    child = multiprocessing.get_context("fork").Process(target=survey, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_sites_that_follow_each_other_keep_to_the_rate_of_searches(stocked, tmp_path):
    places = [Place(f"p{number}", number, 10) for number in range(30)]
    regions = write_regions(tmp_path / "regions.geojson", places)
    began = time.monotonic()
    sen12builder.survey(regions, catalog=stocked.profile(tmp_path, searches_per_second=25), quiet=True, **QUICK)
    # The first second's searches may go at once, and each lane's last one waits for nothing.
    assert time.monotonic() - began > (2 * len(places) - 25 - 4 * cores()) / 25
