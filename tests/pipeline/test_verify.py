import shutil
from pathlib import Path

import pytest

from helpers import build
from sen12builder.pipeline.verify import verify


@pytest.fixture(scope="module")
def undisturbed(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    stocked_provider.reset()
    assert build(stocked_provider, folder).ok
    return folder / "out"


def flipped(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


def test_a_flipped_byte_in_any_file_is_found(undisturbed, tmp_path):
    copy = Path(shutil.copytree(undisturbed, tmp_path / "copy"))
    for path in [*(copy / "sites/e.zarr").rglob("*"), copy / "sites.parquet", copy / "frames.parquet"]:
        if path.is_file():
            data = path.read_bytes()
            path.write_bytes(
                flipped(data) if path.suffix != ".parquet" else data[:60] + flipped(data[60:62]) + data[62:]
            )
            assert list(verify(copy, quiet=True).damaged) == ["the indexes" if path.suffix == ".parquet" else "e"], path
            path.write_bytes(data)
