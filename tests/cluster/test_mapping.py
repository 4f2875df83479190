import asyncio
from typing import NamedTuple

import pytest

from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import for_each_site, map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import Sen12Error, StorageError, UnavailableError
from sen12builder.support.progress import Progress

ERRORS = {"down": UnavailableError("No answer"), "full": StorageError("No room."), "bug": KeyError("x")}


class Task(NamedTuple):
    id: str


async def work(job, task, quota):
    await asyncio.sleep(0)
    if task.id in ERRORS:
        raise ERRORS[task.id]
    return job and f"{job} {quota.parts}"


def test_every_site_gets_its_result_or_the_kind_of_its_failure(capsys):
    groups = [[Task("a"), Task("down")], [Task("full"), Task("bug")]]
    with (
        connected(None, None) as client,
        map_sites(work, "one in", groups, client=client, progress=Progress(), verb="Testing", max_at_once=1) as results,
    ):
        found = {task.id: result for task, result in results}
    assert found == {
        "a": "one in 1",
        "down": Failure("No answer. Run the same command again later.", outage=True),
        "full": Failure("No room.", fatal=True),
        "bug": Failure("KeyError('x')"),
    }
    assert "[3/4] full: failed: No room." in capsys.readouterr().err


def test_for_each_site_raises_only_after_the_others_are_done(capsys):
    tasks = [Task("down"), Task("a"), Task("b")]
    with pytest.raises(Sen12Error, match=r"Testing failed for 1 site.*No answer"):
        for_each_site(work, None, tasks, client=None, scheduler=None, progress=Progress(), verb="Testing")
    assert capsys.readouterr().err.count(": done") == 2
    with pytest.raises(Sen12Error, match=r"Testing stopped.*No room"):
        for_each_site(work, None, [Task("full")], client=None, scheduler=None, progress=Progress(), verb="Testing")
