"""Measures what two delicate parts of the loader are worth, by running a DataLoader with and without each.

python benchmarks/machinery.py DATASET

`torch/stacking.py` and `torch/memory.py` decode a batch in place.
`storage/relay.py` lets forked workers reach a bucket, for which the dataset is copied to a local S3 server.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import boto3
from torch.utils.data import DataLoader

from harness import free_port, wait_until_listening
from loading import rates
from sen12builder.samples.pending import fresh_array
from sen12builder.storage import relay
from sen12builder.torch import Sen12Dataset, dataset, stacking

PATIENCE_S = 30


@contextlib.contextmanager
def plain_batches():
    """Fresh arrays, and rows that torch's own collate function stacks."""
    with (
        mock.patch.multiple(dataset, recycled_array=fresh_array, shared_array=fresh_array),
        mock.patch.object(dataset, "rows_of", lambda batch: list(map(dict, stacking.rows_of(batch)))),
    ):
        yield


def time_stacking(root):
    for name, setting in (("in place", contextlib.nullcontext), ("plain", plain_batches)):
        with setting():
            found = rates(Sen12Dataset(root, "all", varies=True))
        print(f"{name:<20} samples/s by workers:", ", ".join(f"{n}: {rate:.0f}" for n, rate in found.items()))


@contextlib.contextmanager
def in_a_bucket(root):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    os.environ.update(AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b", AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_listening(port)
            s3 = boto3.client("s3", "us-east-1")
            s3.create_bucket(Bucket="data")
            for path in filter(Path.is_file, root.rglob("*")):
                s3.put_object(Bucket="data", Key=f"d/{path.relative_to(root)}", Body=path.read_bytes())
            yield "s3://data/d"
        finally:
            server.kill()


def time_epoch(name, url, start):
    data = Sen12Dataset(url, "all", cache_gb=0)
    began = time.monotonic()
    try:
        for _ in DataLoader(data, 2, num_workers=2, multiprocessing_context=start, timeout=PATIENCE_S):
            pass
    except RuntimeError as error:
        print(f"{name:<20} {str(error).splitlines()[0]}")
    else:
        print(f"{name:<20} {len(data)} samples in {time.monotonic() - began:.1f} s")


def time_relay(root):
    with in_a_bucket(root) as url:
        time_epoch("fork, with relay", url, "fork")
        time_epoch("spawn", url, "spawn")
        with mock.patch.object(relay, "call", lambda function, *arguments: function(*arguments)):
            time_epoch("fork, without", url, "fork")


if __name__ == "__main__":
    time_stacking(sys.argv[1])
    time_relay(Path(sys.argv[1]))
