import geopandas
import pytest

import sen12builder
from helpers import build, build_arguments, free_port, run, write_regions
from sen12builder.errors import InputError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"regions": "absent.geojson"}, "Cannot read the regions file absent.geojson"),
        ({"regions": "empty.geojson"}, "empty.geojson is empty"),
        ({"regions": "none.geojson"}, "holds no features"),
        ({"start": "2023-08-01"}, "start (2023-08-01) is after end"),
        ({"start": "01/02/2023"}, "YYYY-MM-DD"),
        ({"size": 63}, "even number"),
        ({"masker": ""}, "no masker ''"),
        ({"masker": "ukiss"}, "Did you mean 'ukis'"),
        ({"catalog": "planetary"}, "There is no catalog 'planetary'"),
        ({"catalog": "unreachable.toml"}, "no connection to 127.0.0.1"),
        ({"shard": "3/2"}, "not a shard"),
        ({"scheduler": "absent.json"}, "no scheduler file"),
        ({"regions": "world", "start": "2023-01-01", "end": "2023-01-31", "size": 512}, "--limit"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(stocked, tmp_path, settings, message):
    (tmp_path / "empty.geojson").touch()
    write_regions(tmp_path / "none.geojson", [])
    (tmp_path / "unreachable.toml").write_text(
        f'extends = "planetary-computer"\nurl = "http://127.0.0.1:{free_port()}"'
    )
    output = run(*build_arguments(stocked, tmp_path, "out", **settings), status=2, cwd=tmp_path)
    assert output.count("Error:") == 1 and message in output
    assert not (tmp_path / "out").exists()


def test_a_folder_that_holds_something_else_is_left_alone(stocked, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        build(stocked, tmp_path)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["thesis.tex"]


def test_a_job_that_the_disk_cannot_hold_is_refused(stocked, tmp_path):
    whole_country = geopandas.GeoDataFrame(
        geometry=geopandas.GeoSeries.from_wkt(["POLYGON ((0 40, 20 40, 20 55, 0 55, 0 40))"])
    )
    with pytest.raises(InputError, match=r"free, too little.*`sites=N`"):
        sen12builder.build(
            whole_country,
            tmp_path / "out",
            catalog=stocked.profile(),
            size=4096,
            start="2016-01-01",
            end="2026-01-01",
            every="all",
            quiet=True,
        )
