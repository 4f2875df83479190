"""Each archive in `data/` is a simulated dataset as a release wrote it, beside its values. Never write one again."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import sen12builder
from sen12builder.store.manifest import FORMAT_VERSION
from sen12builder.store.summary import summarise
from sen12builder.torch import Sen12Dataset


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_dataset_opens_whole(tmp_path, version, indexed):
    shutil.unpack_archive(Path(__file__).parents[1] / f"data/format-{version}.zip", tmp_path)
    root, expected = tmp_path / "dataset", dict(np.load(tmp_path / "expected.npz"))
    for index in () if indexed else root.glob("*.parquet"):
        index.unlink()
    verdict = sen12builder.verify(root, quiet=True)
    assert (verdict.whole, verdict.damaged) == (1, {})
    dataset = pickle.loads(pickle.dumps(sen12builder.open(root)))
    site = dataset.site("field")
    for name, values in expected.items():
        np.testing.assert_array_equal(site[name].values.tolist(), values.tolist(), name)
    assert (site.rio.crs.to_epsg(), len(dataset.frames), list(summarise(dataset)["empty"])) == (32631, 4, ["sea"])
    sample = Sen12Dataset(root, "all", task="sequence", raw=True)[0]
    np.testing.assert_array_equal(sample["s2"], expected["s2"])
    np.testing.assert_array_equal(sample["mask"], expected["mask"])
    np.testing.assert_allclose(sample["s1"] / 100, expected["s1"], atol=1e-4)
