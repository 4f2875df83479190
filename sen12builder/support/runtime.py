"""The threads of a building process: one event loop for all requests, and one pool for all computing."""

import asyncio
import functools
import importlib
import os
import selectors
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, ParamSpec, TypeVar, cast

T = TypeVar("T")
P = ParamSpec("P")

# Threads that only wait, as for a disk or for the pages of a search, need no core.
WAITING_THREADS = 64

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_pool: ThreadPoolExecutor | None = None
_selector: selectors.BaseSelector | None = None


def _leave_parents_loop() -> None:
    """A forked child has none of the threads. It also shares the selector, which it must not change."""
    global _lock, _loop, _pool, _selector
    if _selector:
        _selector.close()
    _lock = threading.Lock()
    _loop = _pool = _selector = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_parents_loop)


def per_process(make: Callable[[], T]) -> Callable[[], T]:
    """Make a value that belongs to the loop once in each process. A forked child leaves its parent's untouched."""
    by_process = functools.cache(lambda _: make())
    return functools.wraps(make)(lambda: by_process(os.getpid()))


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start(threads: int | None = None) -> asyncio.AbstractEventLoop:
    """Return this process's loop. The first call starts it, with at most `threads` to compute on."""
    global _loop, _pool, _selector
    with _lock:
        if _loop is None:
            computing_threads = min(threads, cores()) if threads else cores()
            _pool = ThreadPoolExecutor(computing_threads, "sen12-compute")
            _selector = selectors.DefaultSelector() if hasattr(os, "fork") else None
            _loop = asyncio.SelectorEventLoop(_selector) if _selector else asyncio.new_event_loop()
            _loop.set_default_executor(ThreadPoolExecutor(WAITING_THREADS, "sen12-wait"))
            threading.Thread(target=_loop.run_forever, name="sen12-network", daemon=True).start()
        return _loop


def import_meanwhile(*modules: str) -> None:
    """Import what is needed later, while the caller waits for the network."""
    threading.Thread(target=lambda: list(map(importlib.import_module, modules)), name="sen12-import").start()


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the loop and wait for it, from any other thread."""
    future = asyncio.run_coroutine_threadsafe(work, start())
    try:
        return future.result()
    finally:
        future.cancel()


async def compute(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on the pool, which has no more threads than there are cores."""
    return await asyncio.get_running_loop().run_in_executor(_pool, lambda: function(*args, **kwargs))


async def uninterrupted(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on a thread. Cancelling waits for it, so that nothing is cleared away under it."""
    running = asyncio.ensure_future(asyncio.to_thread(function, *args, **kwargs))
    try:
        return await asyncio.shield(running)
    finally:
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])


async def together(works: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once. The first failure cancels the rest."""
    works = list(works)
    if len(works) == 1:
        return [await works[0]]
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def mark_failure_as_seen(done: asyncio.Future[Any]) -> None:
    """For a future that nobody may wait for, whose failure asyncio would log as never retrieved."""
    if not done.cancelled():
        done.exception()


class Shared(Generic[T]):
    """Results that are made once, however many ask at once. It keeps the latest, and never a failure."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._results: OrderedDict[Hashable, asyncio.Future[T]] = OrderedDict()

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """The result under `key`, from `make` if there is none."""
        held = self._results.get(key)
        if held is None or held.get_loop() is not asyncio.get_running_loop():
            self._results[key] = asyncio.ensure_future(make())
            self._results[key].add_done_callback(lambda done: self._drop_if_failed(key, done))
            if len(self._results) > self._capacity:
                self._results.popitem(last=False)
        self._results.move_to_end(key)
        return await asyncio.shield(self._results[key])

    def _drop_if_failed(self, key: Hashable, done: asyncio.Future[T]) -> None:
        failed = done.cancelled() or done.exception() is not None
        if failed and self._results.get(key) is done:
            del self._results[key]


def one_blas_thread() -> AbstractContextManager[Any]:
    """For many small products, between which further threads would only spin."""
    from threadpoolctl import threadpool_limits

    return cast(AbstractContextManager[Any], threadpool_limits(1, "blas"))
