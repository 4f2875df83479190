import itertools

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from rasters import read, write
from sen12builder.read import openjpeg
from sen12builder.read.jp2 import Jp2Raster
from sen12builder.read.opening import Neighbourhood

TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
JP2 = {"driver": "JP2OpenJPEG", "codec": "JP2", "reversible": "YES", "quality": 100}


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(1, 9000, shape, "uint16")


def fetched(provider):
    spans = sorted(span for _, span in provider.ranges())
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(spans))
    return sum(stop - start for start, stop in spans)


@pytest.mark.parametrize(("hashes", "most"), [(True, 0.3), (False, 1), ("refused", 1), ("of the file", 1)])
def test_a_tile_is_cut_short_only_under_a_hash(provider, hashes, most):
    pixels = noise((512, 512))
    write(provider.folder / "a.tif", pixels, **TILES)
    provider.hashes = hashes
    raster, got = read(provider, "a.tif", range(20, 128), range(512))
    np.testing.assert_array_equal(got, pixels[20:128])
    assert most - 0.1 < fetched(provider) / raster.header.byte_counts[0] <= most


@given(st.integers(1, 512), st.integers(0, 512), st.sampled_from([None, "flip", "zero", "no hash"]), st.integers(1, 2))
def test_a_prefix_gives_the_true_rows_whatever_befalls_it(provider, rows, noisy_rows, fault, struck):
    pixels = noise((512, 512))
    pixels[noisy_rows:] //= 1000
    write(provider.folder / "a.tif", pixels, predictor=2, **TILES)
    provider.reset()

    def strike(path, span):
        is_struck = span and span[0] and len(provider.ranges()) == struck
        provider.hashes = not (is_struck and fault == "no hash")
        return fault if is_struck and fault != "no hash" else None

    provider.fault = strike
    np.testing.assert_array_equal(read(provider, "a.tif", range(rows), range(512))[1], pixels[:rows])
    assert fault in ("flip", "zero") or fetched(provider)


def test_a_neighbour_that_reaches_further_than_was_known_gets_its_rows(provider):
    pixels, neighbourhood = noise((512, 512)), Neighbourhood()
    write(provider.folder / "a.tif", pixels, **TILES)
    for rows, shared_rows, requests in ((range(64), 128, 1), (range(64, 128), 128, 1), (range(200, 300), 300, 2)):
        _, got = read(provider, "a.tif", rows, range(512), neighbourhood, shared_rows)
        assert np.array_equal(got, pixels[rows]) and len(provider.ranges()) == requests


@pytest.fixture(scope="module")
def jp2_files(tmp_path_factory):
    """11 by 11 tiles, as a real band has. A third is beyond the swath."""
    folder, pixels = tmp_path_factory.mktemp("jp2"), noise((1390, 1390)) // np.arange(1, 1391, dtype="uint16")[:, None]
    pixels *= np.arange(1390) < 900
    for name, options in {
        "plain": {"plt": "ON"},
        "listed": {"tlm": "ON"},
        "parts": {"tileparts": "RESOLUTIONS", "resolutions": 3},
    }.items():
        write(folder / name, pixels, blockxsize=128, blockysize=128, nbits=15, **JP2, **options)
    return folder, pixels


@given(st.sampled_from(["plain", "listed"]), st.integers(0, 1389), st.integers(0, 1389))
def test_a_jp2_tile_is_found_in_a_few_requests(provider, monkeypatch, jp2_files, name, row, column):
    monkeypatch.setattr("sen12builder.read.jp2.MIN_PROBE_BYTES", 2048)
    provider.folder, pixels = jp2_files
    provider.reset()
    rows, columns = (range(first, min(first // 128 * 128 + 128, 1390)) for first in (row, column))
    raster, got = read(provider, name, rows, columns)
    np.testing.assert_array_equal(got, pixels[np.ix_(rows, columns)], strict=True)
    assert isinstance(raster, Jp2Raster) and len(provider.ranges()) <= (1 if name == "listed" else 12)


@pytest.mark.parametrize(("name", "decodes_windows"), [("plain", True), ("plain", False), ("parts", True)])
def test_a_jp2_window_across_tiles_equals_gdals(provider, monkeypatch, jp2_files, name, decodes_windows):
    provider.folder, _ = jp2_files
    if not decodes_windows:
        monkeypatch.setattr(openjpeg, "_library", lambda: None)
    neighbourhood = Neighbourhood()
    with rasterio.open(provider.folder / name) as file:
        for _ in range(2):
            provider.log.clear()
            raster, got = read(provider, name, range(1201, 1390), range(701, 1000), neighbourhood)
            np.testing.assert_array_equal(got, file.read(1, window=((1201, 1390), (701, 1000))))
        assert raster.header.grid.affine == file.transform
    assert isinstance(raster, Jp2Raster) == (name == "plain") == (not provider.log)
