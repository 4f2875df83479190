"""Runs the methods on every sample, batch by batch, and keeps each sample's scores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch

from sen12builder.support.progress import Progress
from sen12builder.torch.evaluation.judge import Judge, Scored
from sen12builder.torch.evaluation.methods import Method
from sen12builder.torch.evaluation.scale import require_right_scale
from sen12builder.torch.loader import Loader
from sen12builder.torch.modules import evaluating
from sen12builder.torch.sample import Sample


def score_samples(judge: Judge, methods: Mapping[str, Method], *, batch_size: int, quiet: bool) -> Scored:
    """Score every method on every sample."""
    # A user's own callable may not be safe on threads, and wants all the cores to itself.
    side_by_side = judge.device.type == "cpu" and not any(map(callable, methods.values()))
    # All of them, also where this is one of several ranks.
    batches = Loader(judge.data, batch_size, device=judge.device, rank=0, world_size=1)
    scored = Scored.with_room_for(len(judge.data), list(methods))
    progress = Progress(quiet=quiet)
    with (
        batches,
        progress.counting("Scoring", len(batches), "batches"),
        evaluating(methods.values()),
        _mapping(side_by_side) as mapped,
    ):
        for batch in mapped(judge.score, batches):
            scored.extend(batch)
            progress.advance("scored", rarely=True)
    for name, verdicts in scored.scales.items():
        require_right_scale(name, verdicts, judge.predictors[name].advice)
    return scored


@contextmanager
def _mapping(side_by_side: bool) -> Iterator[Callable[..., Iterator[Scored]]]:
    """`map`, or one with a core for each batch, which is faster than all cores on each."""
    if not side_by_side:
        yield map
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))

    def mapped(score: Callable[[Sample], Scored], batches: Iterable[Sample]) -> Iterator[Scored]:
        # `pool.map` would load every batch before it gave the first result.
        running: deque[Future[Scored]] = deque()
        for batch in batches:
            running.append(pool.submit(score, batch))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    try:
        yield mapped
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
