import errno
import json

import sen12builder
from helpers import assert_same_sites, assert_whole, build, build_arguments, files_of, run
from sen12builder.store.shards import ShardWriter


def test_a_lost_frame_is_named_and_fetched_by_the_next_run(stocked, tmp_path, undisturbed_pair):
    stocked.lose("S2A_L2A_20230512")
    summary = build(stocked, tmp_path, limit=2)
    assert summary.ok and summary.frames_lost == 2
    for said in (str(summary), run("info", tmp_path / "out")):
        assert "a: 1 frame whose files were gone or corrupt" in said
    assert build(stocked, tmp_path, limit=2).frames_lost == 2

    stocked.reset()
    summary = build(stocked, tmp_path, limit=2)
    assert (summary.updated, summary.gaps["frames_lost"]) == (2, {})
    assert all("S2A_L2A_20230512" in item for item in stocked.fetched_items())
    assert_same_sites(tmp_path / "out", undisturbed_pair)


def test_a_lost_frame_that_the_catalog_omits_is_given_up_only_by_a_refresh(stocked, tmp_path):
    places = stocked.places[:1]
    stocked.lose("S2A_L2A_20230512")
    build(stocked, tmp_path, places)
    stocked.lists = lambda item: "S2A_L2A_20230512" not in item["id"]
    assert build(stocked, tmp_path, places).frames_lost == 1
    assert not build(stocked, tmp_path, places, refresh=True).gaps["frames_lost"]


def test_a_site_that_loses_over_a_fifth_of_its_frames_fails(stocked, tmp_path):
    places = stocked.places[:1]
    stocked.lose("S2A_L2A_202305")
    said = run(*build_arguments(stocked, tmp_path, tmp_path / "out", places), status=1)
    assert "3 of its 12 frames were lost" in said and not (tmp_path / "out/sites/a.zarr").exists()
    stocked.reset()
    assert build(stocked, tmp_path, places).built == 1
    places[0].assert_stored_in(tmp_path / "out")


def test_a_failed_extension_leaves_the_site_as_it_was(stocked, tmp_path):
    places = stocked.places[:1]
    build(stocked, tmp_path, places, end="2023-05-25")
    before = files_of(tmp_path / "out/sites")
    stocked.lose("202306")
    assert list(build(stocked, tmp_path, places).failed) == ["a"]
    assert files_of(tmp_path / "out/sites") == before
    assert_whole(tmp_path / "out")
    stocked.reset()
    assert not any(build(stocked, tmp_path, places).gaps.values())
    places[0].assert_stored_in(tmp_path / "out")


def test_a_run_that_finds_nothing_fails_and_the_next_tries_again(stocked, tmp_path, undisturbed):
    stocked.lists = lambda item: False
    assert "Nothing was found" in run(*build_arguments(stocked, tmp_path, tmp_path / "out"), status=1)
    stocked.reset()
    summary = build(stocked, tmp_path)
    assert (summary.built, summary.gaps["empty"]) == (5, {})
    assert_same_sites(tmp_path / "out", undisturbed)


def test_an_empty_answer_does_not_settle_the_new_days(stocked, tmp_path):
    places = stocked.places[:1]
    build(stocked, tmp_path, places, end="2023-05-25")
    stocked.lists = lambda item: "S2A" in item["id"]
    assert "no radar scene of this site" in build(stocked, tmp_path, places).failed["a"]
    stocked.reset()
    assert build(stocked, tmp_path, places).updated == 1
    places[0].assert_stored_in(tmp_path / "out")


def test_sites_with_little_radar_are_named(stocked, tmp_path):
    stocked.lists = lambda item: "S2A" in item["id"] or item["properties"]["datetime"] < "2023-05-16"
    summary = build(stocked, tmp_path, stocked.places[:1])
    assert "a: only 2 of its 6 dates have radar" in str(summary)
    assert list(json.loads(run("info", tmp_path / "out", "--json"))["little_radar"]) == ["a"]


def test_a_run_without_regions_builds_the_sites_that_were_never_begun(stocked, tmp_path, undisturbed, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left")

    with monkeypatch.context() as patch:
        patch.setattr(ShardWriter, "add", fill_the_disk)
        assert build(stocked, tmp_path, profile={"connections": 1}).gaps["not_begun"]
    stocked.reset()
    assert sen12builder.build(out=tmp_path / "out", catalog=stocked.profile(tmp_path), quiet=True).built == 5
    assert_same_sites(tmp_path / "out", undisturbed)
