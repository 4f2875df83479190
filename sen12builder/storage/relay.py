"""Lets a forked process reach a bucket through its parent.

obstore's threads do not survive a fork, so a DataLoader's worker would wait for them for ever.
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
_owner: list[int] = []


def call(function: Callable[..., T], *args: Any) -> T:
    """Call a module-level function in the process that first used obstore."""
    if not _owner:
        _owner.append(os.getpid())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=_address)
    if _owner[0] == os.getpid():
        return function(*args)
    if getattr(_connections, "pid", None) != os.getpid():
        _connections.pid, _connections.parent = os.getpid(), Client(_address(), authkey=_SECRET)
    _connections.parent.send((function, args))
    answer: T | Exception = _connections.parent.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer


@functools.cache
def _address() -> Any:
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
