import hashlib
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pystac
import xarray as xr
import yaml

import sen12builder
from helpers import assert_same_datasets, assert_whole, build, flipped, run
from sen12builder.publishing import packing
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import contents
from sen12builder.torch import Sen12Dataset
from simulated import Place, store


def test_build_can_export_each_site_and_writes_a_card(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:1], profile={"credit": "# By\n<img src=x> [me](x) *Catalyst*"})
    card = tmp_path / "out/README.md"
    card.write_text(card.read_text() + "My own notes")
    build(stocked, tmp_path, stocked.places[:2], format="geotiff")
    assert len(list(pystac.Catalog.from_file(tmp_path / "out/geotiff/catalog.json").get_items(recursive=True))) == 24
    text = card.read_text()
    assert "\n- \\# By &lt;img src=x&gt; \\[me\\](x) \\*Catalyst\\*\n" in text
    assert yaml.safe_load(text.split("---")[1])["task_categories"] == ["image-to-image"]
    assert all(
        part in text
        for part in (
            "modified Copernicus Sentinel data 2023",
            "Catalyst",
            "Sites     2",
            'masker = "scl"',
            "My own notes",
        )
    )
    assert str(tmp_path) not in text


def test_a_packed_dataset_is_few_files_and_unpacks_whole_or_by_split(small_dataset, anywhere, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_SITES_IN_AN_ARCHIVE", 2)
    dataset = shutil.copytree(small_dataset, tmp_path / "dataset")
    assert "5 sites in 4 archives, 4 of them new" in run("pack", dataset, "--out", anywhere)
    packed = locate(anywhere)
    assert contents(packed) == {"README.md", "croissant.json", "frames.parquet", "sites.parquet", "packs"}
    assert "sen12builder unpack" in run("info", anywhere, status=2)
    run("unpack", anywhere, "--out", tmp_path / "whole")
    assert_same_datasets(tmp_path / "whole", dataset)
    assert_whole(tmp_path / "whole")

    splits = sen12builder.open(dataset).sites.split
    sen12builder.remove(dataset, splits.index[splits == "val"])
    assert "4 sites in 3 archives, 0 of them new" in sen12builder.pack(dataset, anywhere, quiet=True)
    *_, test, first, second = packed.names("packs")
    packed.remove(f"packs/{first}")
    packed.write(f"packs/{second}", flipped(packed.read(f"packs/{second}")))
    assert f"{second} is damaged" in run("unpack", anywhere, "--out", tmp_path / "part", status=1)
    assert test.startswith("test-") and sen12builder.open(tmp_path / "part").sites.split.tolist() == ["test"]


def test_the_card_and_the_croissant_metadata_say_what_is_there(small_dataset, tmp_path):
    dataset = shutil.copytree(small_dataset, tmp_path / "dataset")
    (dataset / "croissant.json").write_text('{"url": "https://example.org/ours"}')
    sen12builder.remove(dataset, "a")
    card = (dataset / "README.md").read_text()
    assert f"| multitemporal | {len(Sen12Dataset(dataset, 'train'))} |" in card
    assert "@misc{" in card and "sen12builder build --frozen DATASET" in card
    metadata = json.loads((dataset / "croissant.json").read_text())
    assert metadata["url"] == "https://example.org/ours"
    for file, records in zip(metadata["distribution"], metadata["recordSet"], strict=False):
        assert file["sha256"] == hashlib.sha256((dataset / file["contentUrl"]).read_bytes()).hexdigest()
        columns = {field["source"]["extract"]["column"] for field in records["field"]}
        assert columns <= set(pq.read_schema(dataset / file["contentUrl"]).names)


def test_packing_again_loses_nothing(small_dataset, tmp_path):
    dataset = shutil.copytree(small_dataset, tmp_path / "dataset")
    packed = tmp_path / "packed"
    for value in (1, 7):
        xr.Dataset({"label": (("y", "x"), np.full((64, 64), value))}).to_zarr(dataset / "sites/a.zarr", mode="a")
        sen12builder.pack(dataset, packed, quiet=True)
        (packed / "README.md").write_text((packed / "README.md").read_text() + f"Note {value}. ")
    sen12builder.unpack(packed, tmp_path / "again", quiet=True)
    assert (sen12builder.open(tmp_path / "again").site("a").label == 7).all()
    assert (tmp_path / "again/README.md").read_text().endswith("Note 1. Note 7. ")
    other = store(tmp_path / "other", [Place("a", 30, 10)])
    assert "archives of another dataset" in run("pack", other, "--out", packed, status=2)


def test_packing_only_reads_the_dataset_and_keeps_notes_as_they_were_saved(small_dataset, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in dataset.rglob("*")}

    dataset = shutil.copytree(small_dataset, tmp_path / "dataset")
    sen12builder.remove(dataset, "a")
    notes = "Für Köln".encode("cp1252")
    (dataset / "README.md").write_bytes((dataset / "README.md").read_bytes() + notes)
    (dataset / "frames.parquet").unlink()
    before = files()
    sen12builder.pack(dataset, tmp_path / "packed", quiet=True)
    assert files() == before
    assert notes in (tmp_path / "packed/README.md").read_bytes()
    (dataset / "README.md").write_bytes((dataset / "README.md").read_bytes().replace(notes, b"For Bonn"))
    sen12builder.pack(dataset, tmp_path / "packed", quiet=True)
    assert (tmp_path / "packed/README.md").read_text().count("For Bonn") == 1
    assert set(pq.read_table(tmp_path / "packed/frames.parquet")["site"].to_pylist()) == set("bcde")


def test_no_archive_gives_way_to_a_partial_or_damaged_copy(small_dataset, tmp_path):
    dataset = shutil.copytree(small_dataset, tmp_path / "dataset")
    packed = tmp_path / "packed"
    run("pack", dataset, "--out", packed)
    archives = {path: path.read_bytes() for path in packed.glob("packs/t*.zip")}
    shutil.copytree(packed, tmp_path / "some", ignore=shutil.ignore_patterns("test-*"))
    run("unpack", tmp_path / "some", "--out", tmp_path / "part")
    assert "more of this one" in run("pack", tmp_path / "part", "--out", packed, status=2)

    shard = next(dataset.glob("sites/a.zarr/s2/c/*/*/*/*"))
    shard.write_bytes(flipped(shard.read_bytes()))
    assert "checksum" in run("pack", dataset, "--out", tmp_path / "new", status=1)
    shutil.rmtree(dataset / "sites/a.zarr")
    assert "lacks 1 site" in run("pack", dataset, "--out", packed, status=2)
    assert all(path.read_bytes() == data for path, data in archives.items())
