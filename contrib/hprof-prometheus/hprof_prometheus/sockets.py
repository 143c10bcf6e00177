"""Sockets that never block. They are polled on hprof's pump, as a thread would make `os.fork()` warn.

A step that may have to wait is a generator, which yields until the next poll.
"""

import _socket  # which gevent does not replace
import os
import struct
import time
from collections.abc import Callable, Generator
from typing import TypeVar

_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]


class Socket(_socket.socket):
    """Lets go of a descriptor that the program has closed: the number may be the program's by now."""

    def __init__(self, family: int, fileno: int | None = None) -> None:
        super().__init__(family, _socket.SOCK_STREAM, 0, fileno)
        self.setblocking(False)
        self._identity = os.fstat(self.fileno())

    def __del__(self) -> None:
        self.close()

    def is_open(self) -> bool:
        try:
            if os.path.samestat(os.fstat(self.fileno()), self._identity):
                return True
        except (OSError, AttributeError):
            pass
        self.detach()
        return False

    def close(self) -> None:
        if self.is_open():
            super().close()

    def next_connection(self) -> "Socket | None":
        try:
            return Socket(self.family, self._accept()[0])  # type: ignore[attr-defined]
        except OSError:
            return None

    def peer_user(self) -> int:
        credentials = self.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, struct.calcsize("iII"))
        return int(struct.unpack("iII", credentials)[1])

    def read(self, limit: int, deadline: float, end: bytes | None = None) -> Steps[bytes]:
        """Up to and including `end`, or else all that the peer sends."""
        data = bytearray()
        while not (end and end in data):
            if not (part := (yield from self._patiently(lambda: self.recv(1 << 16), deadline))):
                break
            data += part
            if len(data) > limit:
                raise OSError("the peer sent too much")
        return bytes(data)

    def write(self, data: bytes, deadline: float) -> Steps[None]:
        rest = memoryview(data)

        def send() -> int:
            return self.send(rest, _socket.MSG_NOSIGNAL)

        while rest:
            rest = rest[(yield from self._patiently(send, deadline)) :]

    def _patiently(self, call: Callable[[], _Result], deadline: float) -> Steps[_Result]:
        while self.is_open():
            try:
                return call()
            except BlockingIOError:
                if time.monotonic() > deadline:
                    break
            yield
        raise TimeoutError


def listen(family: int, address: str | tuple[object, ...]) -> Socket:
    listener = Socket(family)
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(address)
    listener.listen(32)
    return listener
