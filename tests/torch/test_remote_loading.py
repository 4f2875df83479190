import json

import pytest
import torch
from torch.utils.data import DataLoader

from helpers import build, run
from sen12builder.torch import Sen12Dataset


@pytest.fixture(scope="module")
def undisturbed(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    stocked_provider.reset()
    assert build(stocked_provider, folder).ok
    return folder / "out"


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_training_from_a_bucket_with_a_bounded_cache(stocked, tmp_path, bucket, undisturbed, start):
    build(stocked, tmp_path, out=bucket)
    assert json.loads(run("info", bucket, "--json"))["sites"] == 5
    remote, local = (Sen12Dataset(bucket, "all", cache_gb=5e-4, cache_dir=tmp_path), Sen12Dataset(undisturbed, "all"))
    assert torch.equal(remote[0]["s2"], local[0]["s2"])
    for one, other in zip(
        DataLoader(remote, 2, num_workers=2, multiprocessing_context=start, timeout=60),
        DataLoader(local, 2),
        strict=True,
    ):
        assert torch.equal(one["s2"], other["s2"]) and torch.equal(one["s1"], other["s1"])
    assert 2e5 < sum(path.stat().st_size for path in (tmp_path / "sen12builder-chunks").iterdir()) < 6e5
