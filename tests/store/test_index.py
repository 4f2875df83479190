import shutil
from pathlib import Path

import pytest

import sen12builder
from helpers import build, run


@pytest.fixture(scope="module")
def undisturbed(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    stocked_provider.reset()
    assert build(stocked_provider, folder).ok
    return folder / "out"


def test_the_indexes_follow_from_the_sites(undisturbed, tmp_path):
    copy = Path(shutil.copytree(undisturbed, tmp_path / "copy"))
    shutil.rmtree(copy / "sites/c.zarr")
    assert set(sen12builder.open(copy).frames.site) == set("abde")
    (copy / "frames.parquet").unlink()
    shutil.copytree(undisturbed / "sites/c.zarr", copy / "sites/c.zarr")
    assert sen12builder.open(copy).frames.equals(sen12builder.open(undisturbed).frames)


def test_a_newer_format_is_refused(undisturbed, tmp_path):
    (tmp_path / "recipe.json").write_text(
        (undisturbed / "recipe.json").read_text().replace('"format_version": 1', '"format_version": 2')
    )
    assert "Upgrade sen12builder" in run("info", tmp_path, status=2)
    assert "127.0.0.1" not in (undisturbed / "recipe.json").read_text()
