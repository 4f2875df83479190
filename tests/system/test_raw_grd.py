import gzip
import warnings
from datetime import timedelta

import numpy as np
import pytest
import rasterio
from scipy import ndimage

import sen12builder
from grd_simulator import GEOID_METRES, INCIDENCE, SIDE_PX, Pass, add_dem, write_geoid
from helpers import SHARED, build, needs_shared
from provider import S3_KEY, S3_SECRET, Provider
from sen12builder.errors import InputError
from sen12builder.grd import terrain
from sen12builder.grd.annotation import parse_product
from sen12builder.grd.geometry import earth_centred
from sen12builder.grid import Grid, transformer
from simulated import START, Place

BETA0 = np.array([0.2, 0.01])[:, None, None]


def even():
    return BETA0 * np.ones((2, SIDE_PX, SIDE_PX))


def with_optical(server, place):
    server.archive.add_optical(place.area, START, place.series[0].l2a, jp2="space" in server.layout)
    return place


def built(server, tmp_path, place, **settings):
    settings = {"radar": "grd", "geoid": write_geoid(tmp_path / "my geoid.gtx"), "size": place.size} | settings
    summary = build(server, tmp_path, [place], profile={"requests_per_second": 5000}, **settings)
    assert summary.ok, summary.failed
    return sen12builder.open(settings.get("out", tmp_path / "out")).site(place.name)


@pytest.mark.parametrize("layout", ["planetary-computer", "earth-search", "copernicus-data-space"])
def test_bright_targets_land_on_their_optical_pixel_from_both_directions(tmp_path, monkeypatch, layout):
    monkeypatch.setenv("CDSE_S3_ACCESS_KEY", S3_KEY)
    monkeypatch.setenv("CDSE_S3_SECRET_KEY", S3_SECRET)
    monkeypatch.setattr(terrain, "BLOCK_PX", 80)
    place, targets = Place("a", 2, 45, size=128, dates=1), [(20, 30), (79, 80), (110, 15)]

    def height_at(x, y):
        return 400 + 0.15 * (x - place.grid.left) + 0.05 * (y - place.grid.top)

    with Provider(tmp_path / "provider", layout) as server:
        add_dem(server.archive, with_optical(server, place).grid, height_at)
        lines, pixels = np.indices((SIDE_PX, SIDE_PX))
        for hours, ascending in ((7, True), (19, False)):
            one, beta0 = Pass(place.grid, ascending), even()
            for x, y in ((place.grid.x[column], place.grid.y[row]) for row, column in targets):
                line, pixel = one.image_position(x, y, height_at(x, y))
                beta0 += 100 * np.exp(-((lines - line) ** 2 + (pixels - pixel) ** 2) / 2)
            one.add_to(server.archive, START + timedelta(hours=hours), beta0)
        site = built(server, tmp_path, place)
    assert site.s1_orbit_state.values.tolist() == ["ascending", "descending"] and not site.s1_terrain.any()
    for image in 10 ** (site.s1.values.reshape(4, 128, 128) / 10):
        for row, column in targets:
            assert ndimage.center_of_mass(image[row - 4 : row + 5, column - 4 : column + 5]) == pytest.approx(
                (4, 4), abs=0.1
            )


@pytest.mark.parametrize("slope", [0, 0.3, -0.3])
@pytest.mark.parametrize("legacy", [False, True])
def test_gamma0_and_sigma0_follow_from_beta0_and_the_slope(provider, tmp_path, slope, legacy):
    place = with_optical(provider, Place("a", 3, 45, dates=1))
    # An ascending pass looks 12 degrees north of east, and the ground rises that way.
    away = np.cos(np.radians(12)), np.sin(np.radians(12))
    add_dem(
        provider.archive,
        place.grid,
        lambda x, y: slope * ((x - place.grid.x.mean()) * away[0] + (y - place.grid.y.mean()) * away[1]),
    )
    Pass(place.grid, ascending=True).add_to(provider.archive, START, even(), legacy=legacy)
    for backscatter, factor in (("gamma0", np.tan(INCIDENCE - np.arctan(slope))), ("sigma0", np.sin(INCIDENCE))):
        site = built(provider, tmp_path, place, backscatter=backscatter, out=tmp_path / backscatter)
        assert site.backscatter == backscatter
        np.testing.assert_allclose(site.s1[0], np.broadcast_to(10 * np.log10(BETA0 * factor), (2, 64, 64)), atol=0.2)


def test_a_ridge_is_marked_as_layover_in_front_and_shadow_behind(provider, tmp_path):
    place = with_optical(provider, Place("a", 3, 45, size=192, dates=1))
    add_dem(provider.archive, place.grid, lambda x, y: (400 - 2.5 * abs(x - place.grid.x.mean())).clip(0))
    Pass(place.grid, ascending=True).add_to(provider.archive, START, even())
    site = built(provider, tmp_path, place)
    flags = site.s1_terrain.values[0, 96]
    # The crest is at column 96 and the feet are 16 away. It leans about 48 columns and shades about 29.
    assert (flags[52:94] == 1).all() and (flags[99:122] & 2).all() and not flags[:40].any() and not flags[132:].any()
    assert np.isfinite(site.s1).all()


def test_sea_needs_no_dem_but_land_does(provider, tmp_path):
    sea, land = (with_optical(provider, Place(name, lon, 45, dates=1)) for name, lon in (("sea", -27), ("land", 3)))
    for place in (sea, land):
        Pass(place.grid, ascending=False).add_to(provider.archive, START, even())
    assert built(provider, tmp_path, sea).s1[0, 0].mean() == pytest.approx(
        10 * np.log10(0.2 * np.tan(INCIDENCE)), abs=0.05
    )
    settings = {"radar": "grd", "geoid": tmp_path / "my geoid.gtx"}
    assert "no tile for this land" in build(provider, tmp_path, [land], **settings).failed["land"]
    with pytest.raises(InputError, match="radar is grd there but rtc here"):
        build(provider, tmp_path, [land], radar="rtc")


def test_border_noise_of_old_products_is_no_data_and_annotation_is_read_once(provider, tmp_path):
    middle = Place("a", -27, 45, size=256, dates=1)
    with_optical(provider, middle)
    beta0 = even()
    beta0[:, :, :490] = -0.003
    beta0[:, 550:560, 600:610] = -0.003
    Pass(middle.grid, ascending=True).add_to(provider.archive, START, beta0, legacy=True)
    vv = built(provider, tmp_path, middle, min_coverage=0.8).s1[0, 0].values
    assert np.isnan(vv[:, :3]).any() and np.isfinite(vv[:, 64:]).all() and np.nanmin(vv[:, 64:]) == -50
    built(provider, tmp_path, Place("b", -27, 45), out=tmp_path / "other")
    assert sum(path.endswith("annotation/iw-vv.xml") for path, _ in provider.log) == 1


def test_without_a_geoid_it_says_how_to_get_one(provider, tmp_path, monkeypatch):
    monkeypatch.setattr("sen12builder.grd.geoid.EGM2008_FILES", ("us_nga_egm08_25.absent",))
    (tmp_path / "junk.gtx").write_text("junk")
    for geoid, message in ((None, "pyproj sync --file us_nga_egm08_25"), (tmp_path / "junk.gtx", "not a geoid grid")):
        with pytest.raises(InputError, match=message):
            build(provider, tmp_path, [Place("a", 2, 45)], radar="grd", geoid=geoid)
    assert not provider.log


@needs_shared
def test_a_real_product_of_2026_across_the_antimeridian(provider, tmp_path):
    place, height = with_optical(provider, Place("a", 180, 51.6, dates=1)), 300
    tiles = [Grid(4326, west, 51.7, 360, 720, 1 / 3600, 1 / 3600) for west in (179.9, -180)]
    for number, tile in enumerate(tiles):
        item = provider.archive.add_item(f"DEM{number}", "cop-dem-glo-30", tile, START)
        provider.archive.add_file(item, "height", np.full(tile.shape, height, "float32"), tile)
    Pass(place.grid, ascending=False).add_to(provider.archive, START, even())
    item = provider.archive.items[-1]
    ring = [[176.7, 50.9], [-179.3, 50.6], [-179.3, 52.3], [176.7, 52.6], [176.7, 50.9]]
    item["geometry"] = {"type": "Polygon", "coordinates": [ring]}
    folder = provider.folder / item["id"]
    for xml in folder.rglob("*.xml"):
        real = SHARED / f"data/s1-grd-annotation/S1A_20260606_antimeridian/{xml.name}.gz"
        xml.write_bytes(gzip.decompress(real.read_bytes()))

    geometry = parse_product((folder / "annotation/iw-vv.xml").read_bytes())
    targets = [(30, 8), (20, 55)]
    x, y = place.grid.x[[8, 55]], place.grid.y[[30, 20]]
    lon, lat = transformer(place.grid.epsg, 4326).transform(x, y)
    lines, pixels, _ = geometry.locate(earth_centred(lon, lat, height + GEOID_METRES))
    rows, columns = np.indices((400, 400))
    top, left = int(lines[0]) - 200, int(pixels[0]) - 200
    spots = sum(
        np.exp(-((rows + top - n) ** 2 + (columns + left - m) ** 2) / 2) for n, m in zip(lines, pixels, strict=True)
    )
    layout = {"tiled": True, "sparse_ok": True, "compress": "deflate", "dtype": "uint16", "crs": 4326}
    for pol in ("vv", "vh"):
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.open(folder / f"{pol}.tiff", "w", "GTiff", *geometry.shape[::-1], 1, **layout) as file,
        ):
            file.write(np.sqrt(200**2 + 9000**2 * spots), 1, window=((top, top + 400), (left, left + 400)))
    site = built(provider, tmp_path, place)
    image = 10 ** (site.s1.values[0, 0] / 10)
    assert lon[0] > 0 > lon[1] and np.isfinite(image).all() and not site.s1_terrain.any()
    for row, column in targets:
        near = image[row - 4 : row + 5, column - 4 : column + 5]
        assert ndimage.center_of_mass(near) == pytest.approx((4, 4), abs=0.1)
    assert np.ptp(site.s1.values[0, 0, 45:]) < 0.2
