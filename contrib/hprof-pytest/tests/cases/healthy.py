"""Each test leaves far more than 64 KiB alive, and none leaks."""

import functools
import logging
import mimetypes
import re
import sys
import traceback
import warnings

import pytest

TABLE = None
WORDS = {}
IS_LOADED = False
BY_LANGUAGE = {}


def rows(count=300):
    return [bytes(1000) for _ in range(count)]


def table():
    global TABLE
    if TABLE is not None:
        return TABLE
    TABLE = rows()
    return TABLE


def load_words():
    global IS_LOADED
    if not IS_LOADED:
        WORDS.update(enumerate(rows()))
        IS_LOADED = True


def translations(language):
    try:
        return BY_LANGUAGE[language]
    except KeyError:
        BY_LANGUAGE[language] = rows()
    return BY_LANGUAGE[language]


def memoize(function):
    results = {}

    def wrapper(key):
        if key not in results:
            results[key] = function(key)
        return results[key]

    return wrapper


@memoize
def schema(name):
    return rows()


@functools.cache
def model():
    return rows()


@functools.lru_cache(maxsize=100)
def page(number):
    return bytes(3000)


class Service:
    def __init__(self):
        self._templates = {}

    @functools.cached_property
    def index(self):
        return rows()

    def template(self, name):
        cache = self._templates
        found = cache.get(name)
        if found is None:
            found = cache[name] = rows()
        return found


SERVICE = Service()


def test_global():
    table()


def test_flag():
    load_words()


def test_few_keys():
    translations("en"), translations("de")


def test_decorator():
    schema("user")


def test_functools_cache():
    model()


def test_bounded_cache():
    for number in range(500):
        page(number)


def test_cached_property():
    assert SERVICE.index


def test_attribute():
    SERVICE.template("home")


def test_mimetypes():
    assert mimetypes.guess_type("a.html")


def test_linecache():
    traceback.format_stack()


def test_encodings():
    for name in ("cp1251", "shift_jis", "idna", "big5", "koi8_r", "cp437"):
        "a".encode(name)


def test_patterns():
    for number in range(300):
        re.compile(f"(a|b){{{number}}}[c-x]+")


def test_import():
    import email.mime.text  # noqa: F401
    import unittest.mock  # noqa: F401


def test_c_library():
    import ssl

    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


def test_interned_strings():
    assert [sys.intern(f"name{number}") for number in range(60_000)]


@pytest.fixture(scope="module")
def of_the_module():
    return rows()


@pytest.fixture(scope="session")
def of_the_session():
    return rows(30_000)


def test_shared_fixtures(of_the_module, request):
    request.getfixturevalue("of_the_session")


def test_output(record_property):
    record_property("body", "x" * len(rows()) * 1000)
    for number in range(500):
        print("output " * 100)
        logging.warning("record %s", "x" * number)
    warnings.warn("long " * 30_000, stacklevel=1)


class TestInstance:
    def test_instance(self):
        self.rows = rows()


@pytest.mark.xfail
def test_failure():
    kept = rows()
    assert not kept
