"""One process's share: it answers its peers, and serves the port whenever no other process does."""

import _socket
import contextlib
import errno
import os

import hprof
from hprof_prometheus import peers, readings
from hprof_prometheus.leaks import Leaks
from hprof_prometheus.sockets import Socket, Steps, listen
from hprof_prometheus.totals import Totals

_POLL_SECONDS = 0.1
_POLLS_BETWEEN_CLAIMS = 10
_MAX_CONNECTIONS = 16


class Worker:
    def __init__(self, profiler: hprof.Profiler, forked_from: int | None) -> None:
        self._profiler, self._forked_from = profiler, forked_from
        self._host, self._port = profiler.config["prometheus.host"], profiler.config["prometheus.port"]
        self._group = f"{self._host[:60]}-{self._port}"
        self._peers: Socket | None = None
        self._web: Socket | None = None
        self._tasks: dict[Socket, Steps[None]] = {}
        self._polls = 0
        self._has_complained = False
        self._cancel = profiler.every(_POLL_SECONDS, self._poll)
        self._totals, self.leaks = Totals(), Leaks(profiler)

    def close(self) -> None:
        self._cancel()
        self.leaks.close()
        for connection in list(self._tasks):
            self._end(connection)
        for listener in filter(None, (self._peers, self._web)):
            listener.close()

    def _poll(self) -> None:
        if self._polls % _POLLS_BETWEEN_CLAIMS == 0:
            self._claim()
        self._polls += 1
        if self._web and self._web.is_open():
            while len(self._tasks) < _MAX_CONNECTIONS and (connection := self._web.next_connection()):
                from hprof_prometheus.web import respond  # late, so that gevent patches ssl first

                self._tasks[connection] = respond(connection, self._group, self._totals)
        self._advance()
        if self._peers and self._peers.is_open():
            while len(self._tasks) < 2 * _MAX_CONNECTIONS and (connection := self._peers.next_connection()):
                self._tasks[connection] = peers.answer(connection, self._read)
            self._advance()

    def _read(self, question: str) -> object:
        if question == "sites":
            return readings.sites(self._profiler, self._forked_from)
        return readings.figures(self._profiler, self.leaks)

    def _advance(self) -> None:
        for connection, steps in list(self._tasks.items()):
            try:
                next(steps)
            except (StopIteration, OSError):
                self._end(connection)

    def _end(self, connection: Socket) -> None:
        with contextlib.suppress(ValueError):  # it was running on the parent's pump as this process forked
            self._tasks.pop(connection).close()
        connection.close()

    def _claim(self) -> None:
        try:
            if not (self._peers and self._peers.is_open()):
                self._peers = peers.join(self._group)
            if not (self._web and self._web.is_open()):
                family, *_, address = _socket.getaddrinfo(self._host.strip("[]"), self._port)[0]
                self._web = listen(family, address)
        except (OSError, UnicodeError) as error:
            is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
            if not (is_taken and self._profiler.is_child) and not self._has_complained:
                self._has_complained = True
                notice = f"hprof: can't serve metrics on {self._host}:{self._port} yet: {error}\n"
                with contextlib.suppress(OSError):
                    os.write(2, os.fsencode(notice))
