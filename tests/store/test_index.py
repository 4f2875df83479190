import shutil
from pathlib import Path

import pytest

import sen12builder
from helpers import run
from sen12builder.errors import DatasetWarning


def test_the_indexes_follow_from_the_sites(small_dataset, tmp_path):
    copy = Path(shutil.copytree(small_dataset, tmp_path / "copy"))
    shutil.rmtree(copy / "sites/c.zarr")
    with pytest.warns(DatasetWarning, match="without 1 site, such as c"):
        assert set(sen12builder.open(copy).frames.site) == set("abde")
    (copy / "frames.parquet").unlink()
    shutil.copytree(small_dataset / "sites/c.zarr", copy / "sites/c.zarr")
    assert sen12builder.open(copy).frames.equals(sen12builder.open(small_dataset).frames)


def test_a_newer_format_is_refused(small_dataset, tmp_path):
    (tmp_path / "recipe.json").write_text(
        (small_dataset / "recipe.json").read_text().replace('"format_version": 2', '"format_version": 3')
    )
    assert "Upgrade sen12builder" in run("info", tmp_path, status=2)
