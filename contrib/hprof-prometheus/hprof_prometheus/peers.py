"""How the process that holds the port asks the others that were configured with it.

Each takes the lowest free worker number, as the name of an abstract Unix socket, which goes with its process.
"""

import _socket
import errno
import json
import os
import time
from collections.abc import Callable
from typing import Any

from hprof_prometheus.sockets import Socket, Steps, listen

_MAX_WORKERS = 512
_PATIENCE = 3.0
_LARGEST_ANSWER = 64 << 20


def _name(group: str, number: int) -> str:
    return f"\0hprof-prometheus-{group}-{number}"


def join(group: str) -> Socket:
    for number in range(_MAX_WORKERS):
        try:
            return listen(_socket.AF_UNIX, _name(group, number))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(f"more than {_MAX_WORKERS} processes share the port")


def answer(connection: Socket, read: Callable[[str], object]) -> Steps[None]:
    question = yield from connection.read(100, time.monotonic() + _PATIENCE, b"\n")
    reply = json.dumps(read(question.decode(errors="replace").strip()))
    yield from connection.write(reply.encode(), time.monotonic() + 10 * _PATIENCE)


def ask_all(group: str, question: str) -> Steps[dict[int, Any]]:
    """Each worker's answer by its number, this process's too; None for one that did not answer in time."""
    asked: dict[int, Socket] = {}
    answers: dict[int, Any] = {}
    try:
        for number in range(_MAX_WORKERS):
            connection = Socket(_socket.AF_UNIX)
            failure = connection.connect_ex(_name(group, number))
            if failure == errno.EAGAIN:  # so many questions wait there that it takes no more
                answers[number] = None
            elif not failure and connection.peer_user() in (0, os.geteuid()):
                asked[number] = connection
                connection.send(f"{question}\n".encode(), _socket.MSG_NOSIGNAL)
        deadline = time.monotonic() + _PATIENCE
        for number, connection in asked.items():
            try:
                answers[number] = json.loads((yield from connection.read(_LARGEST_ANSWER, deadline)))
            except (OSError, ValueError):
                answers[number] = None
    finally:
        for connection in asked.values():
            connection.close()
    return answers
