import shutil
from pathlib import Path

from helpers import flipped
from sen12builder.pipeline.verify import verify


def test_a_flipped_byte_in_any_file_is_found(small_dataset, tmp_path):
    copy = Path(shutil.copytree(small_dataset, tmp_path / "copy"))
    for path in [*(copy / "sites/e.zarr").rglob("*"), copy / "sites.parquet", copy / "frames.parquet"]:
        if path.is_file():
            data = path.read_bytes()
            path.write_bytes(
                flipped(data) if path.suffix != ".parquet" else data[:60] + flipped(data[60:62]) + data[62:]
            )
            assert list(verify(copy, quiet=True).damaged) == ["the indexes" if path.suffix == ".parquet" else "e"], path
            path.write_bytes(data)
