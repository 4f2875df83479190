import json
import subprocess
from dataclasses import replace

import pytest
import shapely

import sen12builder
from helpers import COMMAND, QUICK, assert_whole, build, build_arguments, files_of, run, write_regions
from sen12builder.errors import InputError
from sen12builder.pipeline.options import read_arguments
from sen12builder.pipeline.request import resolve
from sen12builder.samples.sites import choose_sites
from sen12builder.support.progress import Progress


def splits(regions, out, **settings):
    """Of the sites that a build would make."""
    request = resolve(read_arguments(regions, out, settings), Progress(quiet=True))
    return {site.id: site.split for site in request.sites}


def test_a_name_that_moved_is_refused_until_its_site_is_removed(stocked, tmp_path, anywhere):
    a, b, c = stocked.places[:3]
    build(stocked, tmp_path, [a, c], anywhere)
    moved = replace(b, name="a")
    said = run(*build_arguments(stocked, tmp_path, anywhere, [moved, c]), status=2)
    assert all(part in said for part in ("1.0", "4.0", f"sen12builder remove {anywhere} a"))
    a.assert_stored_in(anywhere)

    assert "1 site removed" in run("remove", anywhere, "a")
    assert sen12builder.open(anywhere).site_ids == ["c"]
    assert_whole(anywhere)
    assert build(stocked, tmp_path, [moved, c], anywhere).built == 1
    moved.assert_stored_in(anywhere)


def test_two_builds_at_once_cannot_both_claim_an_id(stocked, tmp_path, anywhere):
    build(stocked, tmp_path, stocked.places[2:3], anywhere)
    stocked.latency = 0.1
    rivals = [replace(place, name="farm") for place in stocked.places[:2]]
    processes = []
    for number, place in enumerate(rivals):
        (folder := tmp_path / str(number)).mkdir()
        command = [*COMMAND, *build_arguments(stocked, folder, anywhere, [place])]
        processes.append(subprocess.Popen(command, stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True))
    said = [process.communicate()[0] for process in processes]
    won = [process.returncode == 0 for process in processes]
    assert sorted(won) == [False, True] and "sen12builder remove" in said[won.index(False)]
    rivals[won.index(True)].assert_stored_in(anywhere)
    assert_whole(anywhere)


def test_changed_properties_are_taken_over_without_a_download(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:2])
    regions = json.loads((tmp_path / "regions.geojson").read_text())
    regions["features"][0]["properties"] |= {"crop": "wheat", "climate": "Cfb"}
    (tmp_path / "regions.geojson").write_text(json.dumps(regions))
    stocked.reset()
    out, catalog = tmp_path / "out", stocked.profile(tmp_path)
    summary = sen12builder.build(tmp_path / "regions.geojson", out, catalog=catalog, quiet=True)
    assert (summary.updated, summary.skipped, stocked.fetched_items()) == (1, 1, set())
    row = sen12builder.open(out).sites.iloc[0]
    assert (row.crop, row.climate) == ("wheat", "Cfb")
    stocked.places[0].assert_stored_in(out)
    assert_whole(out)


def test_sites_that_are_no_longer_named_are_counted_and_still_grow(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:3], end="2023-05-25")
    said = run(*build_arguments(stocked, tmp_path, tmp_path / "out", stocked.places[:1]))
    assert "no longer name 2 built sites" in said
    stocked.places[2].assert_stored_in(tmp_path / "out")


def test_an_unknown_site_removes_nothing(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:2])
    before = files_of(tmp_path / "out")
    for unknown in ("z", "../sites", ""):
        with pytest.raises(InputError):
            sen12builder.remove(tmp_path / "out", ["a", unknown])
    assert files_of(tmp_path / "out") == before


def test_a_draw_is_kept_when_the_file_grows(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:3], sites=2)
    drawn = sen12builder.open(tmp_path / "out").site_ids
    assert build(stocked, tmp_path, sites=2).skipped == 2
    assert build(stocked, tmp_path, sites=3).built == 1
    assert set(drawn) < set(sen12builder.open(tmp_path / "out").site_ids)


def test_a_site_of_the_world_has_the_same_split_in_every_part_of_it(tmp_path):
    whole = splits("world", tmp_path)
    for part in ({"sites": 40}, {"sites": 300}, {"limit": 50}):
        assert splits("world", tmp_path, **part).items() <= whole.items()


def test_splits_are_carried_over_from_another_dataset(stocked, tmp_path, undisturbed):
    theirs = dict(sen12builder.open(undisturbed).sites.split)
    regions = write_regions(tmp_path / "some.geojson", stocked.places[1:4])
    assert not splits(regions, tmp_path / "out", **QUICK, seed=5).items() <= theirs.items()
    build(stocked, tmp_path, stocked.places[1:4], seed=5, splits_like=undisturbed)
    build(stocked, tmp_path)
    assert dict(sen12builder.open(tmp_path / "out").sites.split) == theirs


def test_features_that_share_a_site_can_each_be_found(stocked, tmp_path):
    place = stocked.places[0]
    rows = [f"{name},{place.lon},{place.lat},{crop},{year}" for name, crop, year in (("", "oat", 1), ("", "rye", 2))]
    (tmp_path / "r.csv").write_text("\n".join(["name,lon,lat,crop,year", *rows]))
    arguments = build_arguments(stocked, tmp_path, tmp_path / "out", regions=tmp_path / "r.csv")
    assert "Several features share a site in 1 case" in run(*arguments)
    sites = sen12builder.open(tmp_path / "out").index.sites
    assert choose_sites(sites, "all", {"crop": "rye", "year": 2}).all()
    with pytest.raises(InputError, match="removed all"):
        choose_sites(sites, "all", {"crop": "rye", "year": 1})


def test_a_cell_keeps_the_features_of_an_earlier_regions_file(stocked, tmp_path):
    place = stocked.places[0]
    field = shapely.Point(place.lon, place.lat).buffer(1e-5).wkt
    arguments = build_arguments(stocked, tmp_path, tmp_path / "out", regions=tmp_path / "r.csv", min_coverage=0.1)
    for name, size in (("north", 5), ("south", 6), ("south", 7)):
        (tmp_path / "r.csv").write_text(f'name,wkt,size\n{name},"{field}",{size}')
        run(*arguments)
    dataset = sen12builder.open(tmp_path / "out")
    assert dataset.resolve_all("north") == dataset.resolve_all("south") == dataset.site_ids
    assert choose_sites(dataset.index.sites, "all", {"name": "north", "size_of_region": 5}).all()
    with pytest.raises(InputError, match="removed all"):
        choose_sites(dataset.index.sites, "all", {"size_of_region": 6})
