"""Lets a forked process reach a bucket through its parent.

obstore's threads do not survive a fork, and it cannot start them again. Without this, a DataLoader's worker
waits for them for ever; `benchmarks/machinery.py` shows that, and what the detour costs.
"""

import functools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, TypeVar

T = TypeVar("T")

_SECRET = os.urandom(32)
_connections = threading.local()
_owner_pid: int | None = None


def call(function: Callable[..., T], *args: Any) -> T:
    """Call a module-level function in the process that first used obstore."""
    global _owner_pid
    if _owner_pid is None:
        _owner_pid = os.getpid()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=_address)
    if _owner_pid == os.getpid():
        return function(*args)
    owner = _connection_to_owner()
    owner.send((function, args))
    answer: T | Exception = owner.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _connection_to_owner() -> Any:
    """One for each thread, and never one that was inherited."""
    if getattr(_connections, "pid", None) != os.getpid():
        _connections.owner = Client(_address(), authkey=_SECRET)
        _connections.pid = os.getpid()
    return _connections.owner


@functools.cache
def _address() -> Any:
    """Where the owner listens. The first fork starts it."""
    listener = Listener(family="AF_UNIX", backlog=512, authkey=_SECRET)

    def accept() -> None:
        while True:
            with suppress(AuthenticationError, EOFError, ConnectionError):
                threading.Thread(target=_serve, args=(listener.accept(),), daemon=True).start()

    threading.Thread(target=accept, name="sen12-relay", daemon=True).start()
    return listener.address


def _serve(child: Connection) -> None:
    with child, suppress(EOFError, OSError):
        while True:
            function, args = child.recv()
            try:
                answer = function(*args)
            except Exception as error:
                answer = error
            child.send(answer)
