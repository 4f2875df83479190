import json

import geopandas

import sen12builder
from helpers import QUICK, run


def test_a_features_own_split_wins_with_a_warning_and_its_properties_travel(stocked, tmp_path, capsys):
    columns = {"name": ["one", "two"], "split": ["Validation", "test"], "climate": ["arid", "polar"], "rank": [1, 2]}
    regions = geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy([1, 1.0003], [47.5, 47.5]), crs=4326)
    sen12builder.build(regions, tmp_path / "out", catalog=stocked.profile(tmp_path), **QUICK)
    assert "Warning: 2 sites" in capsys.readouterr().err
    sites = sen12builder.open(tmp_path / "out").sites
    assert sites[["split", "climate", "rank"]].values.tolist() == [["val", "arid", 1], ["test", "polar", 2]]
    assert json.loads(run("info", tmp_path / "out", "--json"))["splits"] == {"train": 0, "val": 1, "test": 1, "none": 0}
    sen12builder.build(regions[:1].assign(split="train"), tmp_path / "out", catalog=stocked.profile(tmp_path))
    assert "one stays in val" in capsys.readouterr().err
