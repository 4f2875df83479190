import json
import zipfile

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from sen12builder.errors import InputError
from sen12builder.grid import transformer
from sen12builder.sites.mgrs import Tile, tile_at, to_utm
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import read_regions
from sen12builder.sites.site import centres, features_of, ids_by_name, is_safe_id, resolve_id, with_distinct_ids

POINTS = geopandas.GeoDataFrame(
    {"name": ["Köln", "rio"]}, geometry=geopandas.points_from_xy([6.96, -43.2], [50.94, -22.9]), crs=4326
)
FIELD = shapely.box(-3.21, 40.02, -3.03, 40.13)
MIXED = geopandas.GeoDataFrame({"name": ["field", "strip"]}, geometry=[FIELD, shapely.box(8, 48, 8.2, 48.01)], crs=4326)


def sites(regions, size=512, **options):
    return with_distinct_ids(place_sites(read_regions(regions), size, **options))


def placed(regions):
    return {site.id: site.grid for site in sites(regions)}


def of(*shapes, crs=4326, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".zip":
        frame.to_file(path.with_suffix(".shp"))
        with zipfile.ZipFile(path, "w") as archive:
            for part in set(path.parent.iterdir()) - {path}:
                archive.write(part, f"my regions/{part.name}")
                archive.writestr(f"__MACOSX/my regions/._{part.name}", "junk")
    else:
        frame.to_file(path)
    return path


@pytest.mark.parametrize("frame", [POINTS, MIXED])
@pytest.mark.parametrize("name", ["r.geojson", "r.gpkg", "r.zip", "r.kml", "r.parquet", "r.shp"])
@pytest.mark.parametrize("crs", [4326, 3857])
def test_every_format_and_crs_gives_the_same_sites(tmp_path, frame, name, crs):
    assert placed(saved(frame.to_crs(crs), tmp_path / name)) == placed(frame)


@pytest.mark.parametrize(
    "text",
    [
        "name,lon,lat\nKöln,6.96,50.94\nrio,-43.2,-22.9\n",
        "\ufeffLatitude;Longitude;Name\r\n50,94;6,96;Köln\r\n;;\r\n-22,9;316,8;rio\r\n",
        'My sites\n\n"name"\t"Lat (deg)"\t"LNG"\n Ko\u0308ln \t50.94°\t+6.96\nrio\t\N{MINUS SIGN}22.9\t-4.32E1',
        "x, y, name,\n6.96, 50.94, Köln,\n-43.2, -22.9, rio,",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "r.csv").write_text(text, "utf-8", newline="")
    assert placed(tmp_path / "r.csv") == placed(POINTS)


def test_a_feature_and_a_bare_geometry(tmp_path):
    geometry = shapely.geometry.mapping(shapely.force_3d(FIELD, 600))
    for document in (geometry, {"type": "Feature", "properties": None, "geometry": geometry}):
        (tmp_path / "r.json").write_text(json.dumps(document), "utf-8-sig")
        assert placed(tmp_path / "r.json") == placed(of(FIELD))


def test_odd_shapes_give_the_sites_of_their_clean_forms():
    bow_tie = shapely.Polygon([(5, 45), (5.3, 45.2), (5.3, 45), (5, 45.2)])
    assert placed(of(bow_tie)) == placed(of(*shapely.make_valid(bow_tie).geoms))
    assert placed(of(shapely.affinity.translate(FIELD, 360))) == placed(of(FIELD))
    assert placed(of(shapely.GeometryCollection([shapely.MultiPolygon(list(MIXED.geometry))]))) == placed(MIXED)
    cut = placed(of(shapely.MultiPolygon([shapely.box(179.9, -17, 180, -16.9), shapely.box(-180, -17, -179.9, -16.9)])))
    assert {grid.epsg for grid in cut.values()} == {32760, 32701}
    for east in (180.1, -179.9):
        assert placed(of(shapely.Polygon([(179.9, -17), (east, -17), (east, -16.9), (179.9, -16.9)]))) == cut
    ring = shapely.box(3, 45, 3.6, 45.5).difference(shapely.box(3.1, 45.1, 3.5, 45.4))
    assert not shapely.contains_xy(shapely.box(3.16, 45.14, 3.44, 45.36), *centres(sites(of(ring))).T).any()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            of(shapely.Point(1, 1), shapely.Point(50, 120), name=["a", "b"]),
            r"feature 2 \(b\).*longitude, then latitude",
        ),
        (of(shapely.Point(500_000, 5_000_000), crs=None), "feature 1.*look projected"),
        (of(shapely.Polygon(), name=["void"]), r"\(void\).*empty"),
        (of(shapely.Point(0, -89)), "beyond Sentinel-2"),
        (of(shapely.Point(0, 0), split=["tran"]), "Did you mean 'train'"),
        (of(shapely.Point(0, 0), epsg=[4326], x=[0], y=[0], size=[64]), "UTM zone"),
        (of(shapely.box(-170, -60, 10, 70)), "at most 250,000. Give `sites=N`"),
    ],
)
def test_a_bad_feature_is_named(frame, message):
    with pytest.raises(InputError, match=message):
        sites(frame)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.csv", b"name,lon,lat\na,7,\n", "line 2: lat is ''"),
        ("r.csv", b"lon,lat\n7,5,50,9\n", "line 2 has more cells"),
        ("r.csv", b"name,lon,lat\na,7,5\nTotal,7,5\n", "line 3 looks like a row of totals"),
        ("r.csv", b"a,b\n1,2\n", "no header with longitude"),
        ("r.geojson", b'{"type": "Point", "coordinates": [1, 2],}', "line 1 column"),
        ("r.geojson", b"[" * 200_000, "does not parse"),
        ("r.geojson", b'{"type": "Polygon", "coordinates": [[[1, 2]]]}', "feature 1 is not valid"),
        ("r.gpkg", b"not a database", "cannot be read"),
        ("r.xlsx", b"PK", "no workbook"),
        ("r.zip", b"PK", "does not parse"),
        ("r.docx", b"PK", "not a known kind"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        sites(tmp_path / name)


@given(
    st.lists(
        st.sampled_from(["a", "A", "../x", "東京", "CON", "", "a" * 300, "São Paulo"]) | st.text(max_size=8),
        min_size=2,
        max_size=8,
    )
)
def test_ids_are_safe_distinct_and_stable(names):
    frame = of(*(shapely.Point(number, 10) for number in range(len(names))), name=names)
    made = sites(frame)
    assert len({site.id.lower() for site in made}) == len(names) and all(is_safe_id(site.id) for site in made)
    assert placed(frame[::-1]) == placed(frame)
    built = sites(frame[:1])
    grown = with_distinct_ids(place_sites(read_regions(frame[::-1]), 512), built)
    assert grown[-1].id == built[0].id and len({site.id.lower() for site in grown}) == len(names)


@pytest.mark.parametrize(
    ("lonlat", "name", "origin"),
    [
        ((8.4, 47.3), "32TMT", (399960, 5300040)),
        ((-38.5, -5), "24MWV", (499980, 9500020)),
        ((179.9, -16.8), "60KZG", (799980, 8200000)),
        ((5, 60), "32VKM", (199980, 6700020)),
    ],
)
def test_tiles_have_the_names_and_origins_of_real_products(lonlat, name, origin):
    (epsg,), (xy,) = to_utm(np.array([lonlat]))
    tile = tile_at(int(epsg), *xy.tolist())
    assert (tile.name, tile.origin) == (name, origin)


SEAMS = [(6, 47), (180, -17), (33, 0), (3, 56), (9, 72), (9, 45.15), (-72, 65)]


@given(st.sampled_from(SEAMS), st.integers(0, 2**32), st.sampled_from([256, 512, 1024]))
def test_sites_cover_their_polygon_across_seams_and_none_is_needless(seam, seed, size):
    rng = np.random.default_rng(seed)
    polygon = shapely.MultiPoint(seam + rng.uniform(-1, 1, (6, 2)) * size / 4000).convex_hull
    made = sites(of(polygon), size)
    outlines = [site.grid.outline(points_per_side=32) for site in made]
    squares = np.array(
        [shapely.Polygon(ring + np.array([360 * round((seam[0] - ring[0, 0]) / 360), 0])) for ring in outlines]
    )
    assert polygon.difference(shapely.union_all(squares).buffer(3e-5)).is_empty
    for number, square in enumerate(squares):
        assert square.intersection(polygon).difference(shapely.union_all(np.delete(squares, number))).area > 0
    for site in made:
        left, top = next(
            t for t in (tile_at(site.grid.epsg, site.grid.left, site.grid.top),) if t.name in site.id
        ).origin
        assert (site.grid.left - left) % (10 * size) == (top - site.grid.top) % (10 * size) == 0


def test_a_polygon_along_the_lattice_takes_only_its_own_cells():
    cell = Tile(32631, 4, 50).cell(3, 3, 512)
    assert list(placed(of(shapely.box(*cell.bounds), crs=32631)).values()) == [cell]


@given(st.floats(-179.9, 179.9), st.floats(-79, 83), st.integers(16, 300))
def test_a_point_is_centred_to_the_nearest_20_m(lon, lat, half):
    grid = sites(of(shapely.Point(lon, lat)), 2 * half)[0].grid
    x, y = transformer(4326, grid.epsg).transform(lon, lat)
    assert max(abs(grid.x.mean() - x), abs(grid.y.mean() - y)) <= 10.001 and grid.left % 20 == grid.top % 20 == 0


def test_a_draw_from_countries_names_each_site_after_its_own():
    countries = of(shapely.box(-70, -30, -45, 0), shapely.box(15, -10, 35, 10), name=["west", "east"], code=[1, 2])
    drawn = sites(countries, draw=40)
    assert len(drawn) == 40 and [site.id for site in drawn] == [site.id for site in sites(countries[::-1], draw=40)]
    assert all(
        (site.name == "west") == (lon < 0) == (site.properties["code"] == 1)
        for site, (lon, _) in zip(drawn, centres(drawn), strict=True)
    )
    assert {site.id for site in sites(of(FIELD), draw=3)} < placed(of(FIELD)).keys()


def test_held_out_ground_wins_where_polygons_overlap():
    made = sites(of(FIELD.buffer(0.2), FIELD, FIELD, name=["a", "b", "c"], split=[None, "train", "test"]))
    assert {site.id for site in made if site.split == "test"} == placed(of(FIELD)).keys()


def test_a_table_may_place_its_sites_exactly(tmp_path):
    (tmp_path / "r.csv").write_text("name,epsg,x,y,size\nhere,32631,400020,5000040,64\n")
    assert placed(tmp_path / "r.csv")["here"].bounds == (400020, 4999400, 400660, 5000040)


@pytest.mark.parametrize("name", ["fields.geojson", "fields.gpkg", "fields.parquet"])
def test_dates_and_lists_are_kept_alike_from_every_format(tmp_path, name):
    features = [
        {"type": "Feature", "properties": properties, "geometry": {"type": "Point", "coordinates": [4, 50]}}
        for properties in ({"sown": "2023-03-15", "seen": "2023-03-15T10:30:00"}, {"sown": None, "seen": None})
    ]
    if "gpkg" not in name:
        features[0]["properties"]["crops"] = ["wheat", "rape"]
    (tmp_path / "fields.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    frame = geopandas.read_file(tmp_path / "fields.geojson")
    frame.to_file(tmp_path / "fields.gpkg")
    frame.to_parquet(tmp_path / "fields.parquet")
    crops = {} if "gpkg" in name else {"crops": '["wheat", "rape"]'}
    assert [feature.properties for feature in read_regions(tmp_path / name)] == [features[0]["properties"] | crops, {}]


@pytest.mark.parametrize("draw", [None, 5])
def test_every_feature_of_a_cell_is_kept_whatever_their_order(draw):
    shape = shapely.box(15, -10, 35, 10) if draw else shapely.Point(5.01, 45.01).buffer(1e-4)
    fields = of(*[shape] * 4, name=["c", "a", "b", "b"], crop=["rye", "oat", "pea", "pea"])
    made = sites(fields, draw=draw)
    assert made == sites(fields[::-1], draw=draw) and len(made) == (draw or 1)
    features = features_of(made[0].name, made[0].properties)
    assert [(one["name"], one["crop"]) for one in features] == [("a", "oat"), ("b", "pea"), ("c", "rye")]
    assert resolve_id("c", ids_by_name(made[:1])) == made[0].id
