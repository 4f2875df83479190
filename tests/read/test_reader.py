import multiprocessing

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from rasters import GRID, read, write
from sen12builder.errors import SourceLostError, UnavailableError
from sen12builder.grid import Grid
from sen12builder.read.cache import TileCache
from sen12builder.read.opening import Neighbourhood
from sen12builder.read.regrid import place
from sen12builder.read.tiles import TiledRaster


@st.composite
def layouts(draw):
    dtype = draw(st.sampled_from(["uint8", "uint16", "uint16", "int16", "float32", "float64"]))
    options = {
        "tiled": True,
        "blockxsize": draw(st.sampled_from([16, 48, 128])),
        "blockysize": draw(st.sampled_from([16, 64])),
        "compress": draw(st.sampled_from(["deflate", "zstd"])),
        "bigtiff": draw(st.sampled_from(["yes", "no"])),
        "sparse_ok": draw(st.booleans()),
        "nodata": draw(st.sampled_from([None, 0, 7, *([np.nan, -32768] if dtype.startswith("float") else [])])),
        "area_or_point": draw(st.sampled_from(["Area", "Point"])),
    }
    packing = [{"predictor": 1}, {"predictor": 2}, {"predictor": 3} if dtype.startswith("float") else {}]
    options |= draw(st.sampled_from(packing + [{"nbits": 15}, {"nbits": 12}] * (dtype == "uint16")))
    return dtype, options


@settings(max_examples=120)
@given(layouts(), st.integers(1, 700), st.integers(1, 700), st.integers(0, 2**32), st.booleans())
def test_the_fast_reader_equals_rasterio(provider, layout, height, width, seed, shared):
    (dtype, options), rng = layout, np.random.default_rng(seed)
    pixels = rng.uniform(0, 255 if dtype == "uint8" else 2 ** options.get("nbits", 15), (height, width)).astype(dtype)
    pixels[: height // 2, : width // 2] = options["nodata"] or 0
    write(provider.folder / "a.tif", pixels, **options)
    neighbourhood = Neighbourhood() if shared else None
    for _ in range(2):
        rows, columns = (range(*np.sort(rng.choice(side + 1, 2, replace=False))) for side in pixels.shape)
        raster, got = read(provider, "a.tif", rows, columns, neighbourhood)
        with rasterio.open(provider.folder / "a.tif") as file:
            np.testing.assert_array_equal(
                got, file.read(1, window=((rows.start, rows.stop), (columns.start, columns.stop))), strict=True
            )
            assert raster.header.grid.affine == file.transform
        assert isinstance(raster, TiledRaster)


OTHER_LAYOUTS = [
    {"compress": "lzw", "tiled": True},
    {"compress": "deflate"},
    {"compress": "deflate", "tiled": True, "endianness": "big"},
    {
        "driver": "JP2OpenJPEG",
        "codec": "JP2",
        "reversible": "YES",
        "quality": 100,
        "blockxsize": 128,
        "blockysize": 128,
    },
]


@pytest.mark.parametrize("options", OTHER_LAYOUTS)
def test_other_layouts_go_through_gdal_and_fail_loudly(provider, options):
    pixels = np.random.default_rng(0).integers(1, 9000, (500, 400), "uint16")
    write(provider.folder / "a", pixels, **options)
    window = range(260, 480), range(30, 300)
    provider.fault = lambda path, span: "cut" if len(provider.log) % 3 == 0 else None
    raster, got = read(provider, "a", *window)
    np.testing.assert_array_equal(got, pixels[260:480, 30:300])
    assert not isinstance(raster, TiledRaster) and raster.header.grid.affine == GRID.affine
    provider.fault = lambda path, span: 503 if span and span[0] else None
    with pytest.raises(UnavailableError):
        read(provider, "a", *window, patience_s=0.2)


@pytest.mark.parametrize("options", [{"compress": "deflate", "tiled": True}, *OTHER_LAYOUTS[1::2]])
@pytest.mark.parametrize("kept", [0, 0.0002, 0.7])
def test_a_truncated_file_is_corrupt_not_empty(provider, options, kept):
    write(provider.folder / "a", np.random.default_rng(0).integers(1, 9000, (500, 400), "uint16"), **options)
    data = (provider.folder / "a").read_bytes()
    (provider.folder / "a").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(SourceLostError, match="corrupt"):
        read(provider, "a", range(500), range(400), patience_s=2)


def test_adjacent_tiles_come_in_one_request(provider):
    write(
        provider.folder / "a.tif",
        np.ones((64, 256), "uint16"),
        tiled=True,
        blockxsize=32,
        blockysize=32,
        compress="deflate",
    )
    read(provider, "a.tif", range(32), range(200))
    assert len([path for path, _ in provider.log if "a.tif" in path]) == 2


@given(st.sampled_from([1, 2, 6]), st.integers(-30, 30), st.integers(-30, 30), st.integers(1, 40))
def test_a_coarse_band_is_repeated_in_place(step, row, column, size):
    source = Grid(32633, 0, 0, 9, 7, 10 * step, 10 * step)
    pixels = np.arange(1, 64, dtype="uint16").reshape(7, 9)
    target, out = Grid(32633, 0, 0, 1, 1).window(row, column, size, size), np.full((size, size), 99, "uint16")
    place(pixels, source, target, out, "nearest", 0)
    np.testing.assert_array_equal(
        out, np.pad(pixels.repeat(step, 0).repeat(step, 1), 80)[80 + row :, 80 + column :][:size, :size]
    )


@given(st.lists(st.integers(1, 40), max_size=40))
def test_the_tile_cache_gives_a_tile_whole_or_not_at_all(sizes):
    cache = TileCache(100)
    for key, size in enumerate(sizes):
        cache.put(key, np.full((1, size), key, "uint8"))
        assert key in cache
        for earlier in range(key + 1):
            assert (tile := cache.get(earlier)) is None or tile.tolist() == [[earlier] * sizes[earlier]]


def test_a_header_with_a_zeroed_tail_is_fetched_again(provider):
    write(
        provider.folder / "b.tif",
        np.full((2816, 2816), 1234, "uint16"),
        driver="COG",
        blocksize=128,
        compress="deflate",
    )
    provider.fault = lambda path, span: (
        "zero" if span and len([entry for entry in provider.log if entry[1]]) == 1 else None
    )
    assert (read(provider, "b.tif", range(2800, 2816), range(2800, 2816))[1] == 1234).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("compress", ["deflate", "lzw"])
def test_a_forked_child_reads_and_its_parent_goes_on(provider, compress):
    write(provider.folder / "a.tif", np.full((32, 32), 7, "uint16"), tiled=True, compress=compress)

    def check():
        assert (read(provider, "a.tif", range(9), range(9), timeout_s=2, patience_s=0.1)[1] == 7).all()

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
    check()
