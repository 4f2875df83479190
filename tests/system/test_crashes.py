import errno
import os
import random
import signal
import subprocess
import time

import pytest

import sen12builder
from helpers import COMMAND, assert_same_datasets, build, build_arguments, flipped, run, wait_until
from sen12builder.pipeline.verify import verify
from sen12builder.storage.addresses import locate
from sen12builder.store.shards import ShardWriter


# The seeded histories also kill a build in a bucket.
@pytest.mark.parametrize("anywhere", ["folder", pytest.param("bucket", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_kill_9_at_any_moment_resumes_to_the_same_dataset(stocked, tmp_path, anywhere, undisturbed, seed):
    rng, arguments = random.Random(seed), build_arguments(stocked, tmp_path, anywhere)
    requests, delay_s = rng.randrange(1, 880), rng.uniform(0, 0.3)
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(stocked.log) >= requests)
        time.sleep(delay_s)
        process.kill()
    finished = sen12builder.open(anywhere).site_ids if "recipe.json" in locate(anywhere).names("") else []
    for place in stocked.places:
        if place.name in finished:
            place.assert_stored_in(anywhere)
    summary = build(stocked, tmp_path, out=anywhere)
    assert (summary.skipped, summary.built) == (len(finished), 5 - len(finished))
    assert_same_datasets(anywhere, undisturbed)
    assert not verify(anywhere).damaged and not locate(anywhere).names(".scratch")


def _heed_ctrl_c():
    """A shell starts background jobs with Ctrl-C ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_says_how_to_resume(stocked, tmp_path, undisturbed):
    stocked.fault = lambda path, span: "stall" if len(stocked.log) > 400 else None
    with subprocess.Popen(
        [*COMMAND, *build_arguments(stocked, tmp_path, tmp_path / "out")],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_heed_ctrl_c,
    ) as process:
        wait_until(lambda: len(stocked.log) > 410)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "run the same command to resume" in said and "Traceback" not in said
    stocked.reset()
    build(stocked, tmp_path)
    assert_same_datasets(tmp_path / "out", undisturbed)


def test_a_full_disk_stops_the_build_and_loses_nothing(stocked, tmp_path, monkeypatch, undisturbed):
    add, calls = ShardWriter.add, []

    def add_until_full(self, chunks):
        if len(calls) > 90:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        calls.append(1)
        return add(self, chunks)

    with monkeypatch.context() as patch:
        patch.setattr(ShardWriter, "add", add_until_full)
        assert "No space left" in build(stocked, tmp_path).stopped
    assert build(stocked, tmp_path).ok
    assert_same_datasets(tmp_path / "out", undisturbed)


@pytest.mark.parametrize(
    ("anywhere", "shards"),
    [("folder", ["0/1", "0/1"]), ("bucket", ["0/1", "0/1"]), ("folder", ["1/2", "2/2"])],
    indirect=["anywhere"],
)
def test_two_builds_at_once(stocked, tmp_path, anywhere, undisturbed, shards):
    commands = [[*COMMAND, *build_arguments(stocked, tmp_path, anywhere, shard=shard)] for shard in shards]
    processes = [subprocess.Popen(command) for command in commands]
    assert [process.wait() for process in processes] == [0, 0]
    assert shards[0] == shards[1] or len(stocked.ranges()) == len(set(stocked.ranges()))
    assert build(stocked, tmp_path, out=anywhere).skipped == 5
    assert_same_datasets(anywhere, undisturbed)


def test_verify_names_each_damage_and_a_repair_mends_it(stocked, tmp_path, anywhere, undisturbed):
    build(stocked, tmp_path, out=anywhere)
    assert "5 sites whole, 0 damaged" in run("verify", anywhere)
    location = locate(anywhere)
    for key, damage in {
        "a.zarr/s2/c/0/0/0/0": flipped,
        "b.zarr/s1/c/0/0/0/0": lambda data: data[:-999],
        "d.zarr/time/c/0": flipped,
    }.items():
        location.write(f"sites/{key}", damage(location.read(f"sites/{key}")))
    location.remove("sites/c.zarr/mask/c/0/0/0")
    said = run("verify", anywhere, status=1)
    assert all(
        line in said
        for line in ("a: s2 fails the checksum", "b: s1 is cut short", "c: mask is missing", "d: time/c/0 fails")
    )
    run("verify", anywhere, "--repair", status=1)
    assert build(stocked, tmp_path, out=anywhere).built == 4
    assert_same_datasets(anywhere, undisturbed)
