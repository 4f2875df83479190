"""Seeded histories of what may befall a dataset. One clean run must always make it what a fresh build is."""

import random
import subprocess
import time
from contextlib import suppress

import pytest

import sen12builder
from helpers import COMMAND, assert_same_sites, assert_whole, build, build_arguments, wait_until
from sen12builder.errors import InputError

STARTS = ["2023-05-28", "2023-05-18", "2023-05-08", "2023-05-01"]
ENDS = ["2023-06-04", "2023-06-14", "2023-06-24", "2023-07-31"]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 25))]


class History:
    def __init__(self, server, folder, out, seed):
        self.server, self.folder, self.out = server, folder, out
        self.random = random.Random(f"{seed} {out[:2]}")
        self.starts, self.ends = list(STARTS), list(ENDS)
        self.frames = {}

    @property
    def period(self):
        return {"start": self.starts[0], "end": self.ends[0]}

    def widen(self):
        for days in (self.starts, self.ends):
            if len(days) > 1 and self.random.random() < 0.4:
                days.pop(0)

    def build(self):
        places = self.random.sample(self.server.places, self.random.randint(2, 4))
        build(self.server, self.folder, places, self.out, **self.period)

    def outage(self):
        """The catalog answers, but with no items of one sensor or of either."""
        sensor = self.random.choice(["S1A", "S2A", "S"])
        self.server.lists = lambda item: not item["id"].startswith(sensor)
        self.build()

    def lose_files(self):
        items = self.random.sample(self.server.archive.items, self.random.choice([4, 10, 30]))
        self.server.lose(*(item["id"] for item in items))
        self.build()

    def remove(self):
        site = self.random.choice(self.server.places).name
        with suppress(InputError):
            sen12builder.remove(self.out, site)
        self.frames.pop(site, None)

    def kill(self):
        """Around the moment at which some site has all its pixels, and is being stored."""
        requests = self.random.randrange(1, 200)
        command = [*COMMAND, *build_arguments(self.server, self.folder, self.out, **self.period)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            wait_until(lambda: len(self.server.log) >= requests or process.poll() is not None)
            time.sleep(self.random.uniform(0, 0.8))
            process.kill()

    def assert_nothing_lost(self):
        frames = sen12builder.open(self.out).frames
        now = {site: set(rows.time) for site, rows in frames.groupby("site", observed=True)}
        assert all(times <= now[site] for site, times in self.frames.items())
        self.frames = now


@pytest.mark.parametrize("seed", SEEDS)
def test_one_clean_run_ends_any_history_in_the_dataset_of_a_fresh_build(stocked, tmp_path, anywhere, undisturbed, seed):
    history = History(stocked, tmp_path, anywhere, seed)
    build(stocked, tmp_path, out=anywhere, limit=2, **history.period)
    events = [history.build, history.outage, history.lose_files, history.remove, history.kill]
    events += history.random.choices(events, k=3)
    history.random.shuffle(events)
    for event in events:
        stocked.reset()
        history.widen()
        event()
        history.assert_nothing_lost()

    stocked.reset()
    summary = build(stocked, tmp_path, out=anywhere)
    assert summary.ok and not any(summary.gaps.values())
    assert_same_sites(anywhere, undisturbed)
    assert_whole(anywhere)
