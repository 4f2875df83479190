import csv
import io
import json
import zipfile
from datetime import date

import geopandas
import openpyxl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from sen12builder.errors import InputError
from sen12builder.grid import transformer
from sen12builder.sites.regions import read_regions

IOWA = (-93.5, 42.25)
X, Y = transformer(4326, 32615).transform(*IOWA)


def read(tmp_path, content, name="r.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_regions(tmp_path / name, **options)


def workbook(**sheets):
    book, saved = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def zipped(**members):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"my regions/{name.replace('_', '.')}", content)
    return saved.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "POINT_X,POINT_Y\n-93.5,42.25",
        "verbatimLatitude,verbatimLongitude,decimalLatitude,decimalLongitude\n1,1,42.25,-93.5",
        "LOCATION_LAT,LOCATION_LONG,long_name,lat_error,lon_error\n42.25,-93.5,7,1,1",
        "sitelatitude,sitelongitude,pixel_x,pixel_y\n42.25,-93.5,3,4",
        "Xcoord\tYcoord\n-93.5\t42.25",
        "lat,lon,lat_min,lat_max\n42.25,-93.5,41,43",
        "lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec\n42,14,60,-93,30,0",
        "Lat (deg),Lat (min),Lon (deg),Lon (min),NS,EW\n42,15,93,30,N,W",
        "lat_deg,lat_min,lon_deg,lon_min,latitude,longitude\n42,15,93,30,42.25,-93.5",
        "Latitude (°N),Longitude (°W)\n42.25,93.5",
        "lat_N,lon_W\n42.25,93.5",
        "Lat [degrees_north],Lon [degrees_east]\n42.25,-93.5",
        "lat,lon (E/W)\n42.25,93.5 W",
        "lat,,lon,\n42.25,N,93.5,W",
        "lat,lat_dir,lon,lon_dir\n42.25,North,93.5,West",
        "lat,lon,hemisphere\n42.25,93.5,NW",
        "lat,lon,EW\n42.25,-93.5,W",
        "lat,lon,aspect,wind_dir,slope\n42.25,-93.5,S,S,S",
        "lat;lon\n42°15'00\"N;93° 30' W",
        "lat,lon\nN 42 15.0,-93:30:00",
        "LatD,LatM,LatS,NS,LonD,LonM,LonS,EW\n42,15,0,N,93,29,60,W",
        "lat °,lat ',lon °,lon '\n42,15,-93,30",
        "Latitude degrees,Latitude decimal minutes,Longitude degrees,Longitude decimal minutes\n42,15.0,-93,30.0",
        "lat,N/S Indicator,lon,E/W Indicator\n42.25,N,93.5,W",
        "lat,lon,latdir,lon_sign\n42.25,93.5,N,-",
        "Latitude (Nord),Longitude (Ouest)\n42.25,93.5",
        "lat (- = S),Longitude (west negative)\n42.25,-93.5",
        "Site's Latitude,Site's Longitude\n42.25,-93.5",
        'lon,lat,ref,D\n-93.5,42.25,"Smith, S. 2003",S',
        "x,y,station_lat,station_lon\n-93.5,42.25,42.251,-93.5",
        "geometry,station_lat,station_lon\nPOINT (-93.5 42.25),1,2",
        "Longitud (m),Latitud,Longitud\n120,42.25,-93.5",
        "Latitude (error),Longitude (rad),Latitude,Longitude\n0.1,0.1,42.25,-93.5",
        "lat_va,long_va,dec_lat_va,dec_long_va\n421500,933000,42.25,-93.5",
        "lat,lon,crop,hemlock,dip_EW,wind_NS\n42.25,-93.5,rye,S,12,S",
        "lat,lon (W negative; E)\n42.25,-93.5",
        "lat,lon (W is -ve)\n42.25,-93.5",
        "lat,lon,Hemisphere\n42.25,93.5,North West",
        "lon,lat,crs\n-93.5,42.25,WGS 84 (GPS)",
        "lon,lat,epsg\n-93.5,42.25,5703",
        "# Geometry\nlon,lat\n-93.5,42.25",
        'lon,lat,note\n-93.5,42.25,"visited\n2019, 2020, 2021"',
        "WKT,note\nPOINT (-93.5 42.25),x",
        f"geom\nSRID=32615;POINT({X} {Y})",
        'system:index,.geo\n0,"{""type"":""Point"",""coordinates"":[-93.5,42.25]}"',
        f"x,y,epsg\n{X},{Y},32615",
        f"Easting;Northing;CRS\n{X};{Y};EPSG:32615".replace(".", ","),
        "x,y,lon,lat,epsg\n1,2,-93.5,42.25,32615",
        'lon,lat,note\n-93.5,42.25,"two\nlines, with 1 comma"',
        "Latitude (N; NAD83),Longitude (W; NAD83)\n42.25,93.5",
        "Latitude_N_NAD83,Longitude_W_NAD83\n42.25,93.5",
        "Latitude - N,Longitude - W\n42.25,93.5",
        "lat,Longitude (degrees west of Greenwich)\n42.25,93.5",
        "lat,Longitude (positive west)\n42.25,93.5",
        "lat,Longitude (W positive)\n42.25,93.5",
        "lat,Longitude (+W/-E)\n42.25,93.5",
        "lat (+N/-S),Longitude (+E/-W)\n42.25,-93.5",
        "lat (N+ S-),lon (east positive west negative)\n42.25,-93.5",
        "lat (- South),lon (+/- degrees east; -180 to 180)\n42.25,-93.5",
        "lat,lon (east negative)\n42.25,93.5",
        "lat (deg-N),lon (W - NAD83)\n42.25,93.5",
        "lat (S = -),Longitude (positive east)\n42.25,-93.5",
        "Latitude (of the site's centre),Longitude (w/ correction)\n42.25,-93.5",
        ",North,West\nname,Latitude,Longitude\na,42.25,93.5",
        "lat,lon,crop,lon_side\n42.25,93.5,rye,W",
        "lon,lat,crop,population,scheme\n-93.5,42.25,rye,S,S",
        "GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef\n42.25,N,93.5,W",
        "Deg_Lat,Min_Lat,Sec_Lat,Deg_Long,Min_Long,Sec_Long\n42,15,0,-93,29,60",
        "DegLat,MinLat,DegLon,MinLon\n42,15,-93,30",
        "lat_deg,lat_min,lon_deg,lon_min,lat_max\n42,15,-93,30,43",
        f"utm_e,utm_n,epsg\n{X},{Y},32615",
        f"x,y,epsg,size\n{X},{Y},32615,large",
    ],
)
def test_iowa_stays_in_iowa(tmp_path, text):
    (feature,) = read(tmp_path, text)
    assert feature.points == [pytest.approx(IOWA)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start_lat,start_lon,end_lat,end_lon\n1,2,3,4", "several places: start_lon and start_lat, or end_lon"),
        ("lat,lon (°W)\n42,-93", "line 2: lon .°W. is -93, a minus on top"),
        ("lat,lon,EW\n42,-93,E", "in the north or east"),
        ("lat,lon,EW\n42,93,O", "east or west by the language"),
        ("lat,lon,direction\n42,93,W", "may hold the hemisphere of lon"),
        ("Latitud (S),Longitud (O)\n33,70", "east or west by the language"),
        ("lat_s,lon_s,lat_e,lon_e\n1,2,3,4", "several places"),
        ("Latitude,,Longitude,\n42,15,-93,30", "may be its minutes"),
        ("north_lat,south_lat,east_lon,west_lon\n4,3,2,1", "no header"),
        ("lat,lon,lat_min,lon_min\n47,9,46,8", "may have minutes"),
        ("x,y,epsg\n9.2,47.3,32632", "look like degrees"),
        ("lat,lon\n93 W,42 N", "other axis"),
        ("lat,min,lon,min\n42,15,-93,30", "may be its minutes"),
        ("lat (deg.min),lon (deg.min)\n42.15,-93.30", "minutes in it"),
        ("lat,lon\n42 75,-93", "over 59"),
        ('lon,lat,note\n1,2,"open\n3,4,x\n5,6,y', "line 2 opens a quote"),
        ('name,lon,lat\n"a,1,2\n"b",3,4', "line 2 opens a quote"),
        ('name,lon,lat\na,1,2\n"b,3,4', "line 3 opens a quote"),
        ('wkt,note\nPOINT (1 2),"open\nPOINT (3 4),x', "line 2 opens a quote"),
        ("x,y\n500020,4000000", "column 'epsg'"),
        ("x;y;epsg\n500.020;4000000;32615", "could be thousands"),
        ("x,y,epsg\n1,2,99", "'99', is not known"),
        ("wkt\nPOINT (1)", "not a geometry"),
        ("lat,NS,lon,EW\n42,N,93,W\n47,N,1,NA\n46,N,2,?", "line 3: lon is beside the hemisphere 'NA'"),
        ("lat,,lon,\n42,N,93,W\n47,N,1,n/a", "line 3: lon is beside the hemisphere 'n/a'"),
        ("lat,lon,crop,direction\n42,93,rye,W", "may hold the hemisphere of lon"),
        ("X,Y,plot_lat,plot_lon\n12,30,40.5,-105.5", "several places: X and Y, or plot_lon and plot_lat"),
        ("lat,lon,lat_acc\n40.5,-105.5,S", "may hold the hemisphere"),
        ("lat,soil,lon,season\n40.5,S,5.5,W", "may hold the hemisphere"),
        ("GPS_LAT,GPS_EW,GPS_LONG\n40.5,2,5.5", "hemisphere '2' in the column 'GPS_EW'"),
        ("lat_bank,lon_west_bank\n42,93", "may name the hemisphere"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(
    st.lists(st.text("aé ßñ°,;\"'7", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([",.", ";,", "\t,", "\t."]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, names, encoding, marks, line_end):
    text, (separator, mark), notes = io.StringIO(), marks, []
    rows = [[name, f"-93{mark}5", f"{number}{mark}25", f"1{mark}375"] for number, name in enumerate(names)]
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([["name", "lon", "lat", "höhe"], *rows])
    features = read(tmp_path, text.getvalue().encode(encoding), note=notes.append)
    expected = [(name, [(-93.5, number + 0.25)], {"höhe": 1.375}) for number, name in enumerate(names)]
    assert [(one.name, one.points, one.properties) for one in features] == expected
    assert len(notes) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("header", ["min_lat,min_lon", "min,max", "hour,minute"])
def test_whole_degrees_take_no_minutes_from_other_columns(tmp_path, header):
    notes = []
    assert read(tmp_path, f"lon,lat,{header}\n9,47,46,8", note=notes.append)[0].points == [(9, 47)]
    assert not notes


def test_rows_in_minutes_and_in_decimals_may_be_mixed(tmp_path):
    features = read(tmp_path, "lat_deg,lat_min,lon_deg,lon_min\n42,15,-93,30\n42.25,,-93.5,")
    assert [feature.points for feature in features] == [[IOWA], [IOWA]]


@pytest.mark.parametrize(
    "rest",
    [
        "Hemisphere\n15.5,30.5,SH\n16.5,61.5,Northern Hemisphere",
        "Hemisphere\n15.5,-30.5,S\n16.5,61.5,NA",
        "Hemlock\n15.5,-30.5,N\n16.5,61.5,Y",
        "lat_long_acy_cd\n15.5,-30.5,F\n16.5,61.5,S",
        "texture\n15.5,-30.5,L\n16.5,61.5,S",
    ],
)
def test_a_column_with_other_words_moves_a_place_only_if_it_is_meant_to(tmp_path, rest):
    assert [feature.points for feature in read(tmp_path, f"lon,lat,{rest}")] == [[(15.5, -30.5)], [(16.5, 61.5)]]


def test_columns_of_one_name_are_both_kept(tmp_path):
    assert read(tmp_path, "lon,lat,crop,crop\n1,2,rye,oats")[0].properties == {"crop": "rye", "crop_2": "oats"}


def test_a_size_that_makes_a_point_a_corner_is_told(tmp_path):
    notes = []
    (feature,) = read(tmp_path, "x,y,epsg,size\n450000,4650000,32615,40", note=notes.append)
    assert feature.grid.width == 40 and "top left corner" in notes[0]


def test_numbers_follow_the_tables_own_decimal_mark(tmp_path):
    (comma,) = read(tmp_path, "lon;lat;a;b;c;code\n7,5;50;1.234;0,5;1 200,5;007")
    (point,) = read(tmp_path, 'lon,lat,a,b,c,code\n7.5,50,"1,234",0.5,"1,200.5",007')
    assert comma.properties == point.properties == {"a": 1234, "b": 0.5, "c": 1200.5, "code": "007"}


def test_a_workbook_and_a_zip_give_what_text_gives(tmp_path):
    rows = [["My towers"], [], ["name", "lat", "lon", "sown", "n"], [101, 42.25, "93,5 W", date(2023, 3, 1), 3]]
    expected = read(tmp_path, "name,lon,lat,sown,n\n101,-93.5,42.25,2023-03-01,3")
    assert read(tmp_path, workbook(towers=rows), "r.xlsx") == expected
    geometry = {"type": "Point", "coordinates": IOWA}
    feature = {"type": "Feature", "geometry": geometry, "properties": {"name": 101, "sown": "2023-03-01", "n": 3}}
    archive = zipped(
        r_geojson=json.dumps(feature).encode("utf-16"),
        about_json='{"type": "dataset"}',
        empty_json="",
        readme_txt="lon,lat\n1,2",
    )
    assert read(tmp_path, archive, "r.zip") == expected
    assert read(tmp_path, zipped(r_csv=(tmp_path / "r.csv").read_bytes()), "r.zip") == expected


@pytest.mark.parametrize("name", ["r.xlsx", "r.gpkg"])
def test_layers_are_merged_with_a_word_or_picked(tmp_path, name):
    sheets = {layer: [["name", "lon", "lat"], [layer, 1, 2]] for layer in ("fields", "roads")}
    (tmp_path / "r.xlsx").write_bytes(workbook(**sheets, notes=[["Measured in May"]]))
    for layer in sheets:
        frame = geopandas.GeoDataFrame({"name": [layer]}, geometry=[shapely.Point(1, 2)], crs=4326)
        frame.to_file(tmp_path / "r.gpkg", layer=layer)
    notes = []
    assert [one.name for one in read_regions(tmp_path / name, note=notes.append)] == ["fields", "roads"]
    assert "fields, roads, which are merged" in notes[-1]
    assert [one.name for one in read_regions(tmp_path / name, layer="roads")] == ["roads"]
    with pytest.raises(InputError, match="Did you mean 'roads'"):
        read_regions(tmp_path / name, layer="road")


def test_too_many_rows_are_refused_unparsed_and_blank_ones_do_not_count(tmp_path):
    for name, content in (("r.csv", "lon,lat\n" + "1,?\n" * 21), ("r.xlsx", workbook(a=[["lon", "lat"]] + [[1]] * 21))):
        with pytest.raises(InputError, match="over 20 rows"):
            read(tmp_path, content, name, max_rows=10)
    assert len(read(tmp_path, "lon,lat\n1,2\n" + ",\n" * 99, max_rows=10)) == 1
