import json

import pytest
import torch
from torch.utils.data import DataLoader

from batches import assert_same
from helpers import run
from sen12builder.torch import Loader, Sen12Dataset
from simulated import five_places, store


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_training_from_a_bucket_with_a_bounded_cache(tmp_path, bucket, small_dataset, start):
    store(bucket, five_places())
    assert json.loads(run("info", bucket, "--json"))["sites"] == 5
    remote, local = (Sen12Dataset(bucket, "all", cache_gb=5e-4, cache_dir=tmp_path), Sen12Dataset(small_dataset, "all"))
    assert torch.equal(remote[0]["s2"], local[0]["s2"])
    for one, other in zip(
        DataLoader(remote, 2, num_workers=2, multiprocessing_context=start, timeout=60),
        DataLoader(local, 2),
        strict=True,
    ):
        assert torch.equal(one["s2"], other["s2"]) and torch.equal(one["s1"], other["s1"])
    for one, other in zip(Loader(remote, 3), DataLoader(local, 3), strict=True):
        assert_same(one, other)
    assert 2e5 < sum(path.stat().st_size for path in (tmp_path / "sen12builder-chunks").iterdir()) < 6e5
