"""Each test leaks, most of them through something that looks like a cache."""

import functools
import linecache
import logging
import threading
import uuid

import pytest

import hprof

SESSIONS, SEEN, AUDIT, USERS = {}, {}, [], {}


@functools.cache
def render(number):
    return bytes(5000)


@functools.lru_cache(maxsize=4)
def lookup(number):
    AUDIT.append(bytes(4000))
    return number


def session(key):
    if key not in SESSIONS:
        SESSIONS[key] = bytes(3000)
    return SESSIONS[key]


class Log:
    lines = None

    def add(self):
        if self.lines is None:
            self.lines = []
        if self.lines is not None:
            self.lines.append(bytes(2000))


LOG = Log()


@pytest.fixture(scope="session")
def app():
    return Log()


@pytest.fixture
def user():
    USERS[uuid.uuid4()] = bytes(250_000)


def test_unbounded_cache():
    for number in range(200):
        render(number)


def test_beside_a_bounded_cache():
    for number in range(200):
        lookup(number)


def test_new_keys(monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 0)  # as under a frozen clock
    for _ in range(200):
        session(uuid.uuid4())


def test_list_that_is_made_on_first_use():
    for _ in range(200):
        LOG.add()


def test_into_a_shared_fixture(app):
    for _ in range(200):
        app.add()


def test_in_a_fixture(user):
    pass


def test_into_linecache():
    linecache.cache[f"<{uuid.uuid4()}>"] = (0, None, ["x" * len(USERS) * 200_000], "")


def test_loggers():
    for number in range(1000):
        logging.getLogger(f"connection{number}")


@pytest.mark.parametrize("number", range(40))
def test_a_little(number):
    SEEN[number] = bytes(20_000)


def test_peak():
    rows = [bytes(1000) for _ in range(20_000)]
    ticks = threading.Semaphore(0)
    hprof.current().every(0.02, ticks.release)  # by the third, hprof's thread has looked at this test too
    assert all(ticks.acquire() for _ in range(3))
    assert rows
