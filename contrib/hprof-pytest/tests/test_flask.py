"""Flask's own suite, which setup.sh fetches."""

import shutil
from pathlib import Path

import pytest

FLASK = Path(__file__).parents[3] / ".ci/cache/flask-3.1.3"
PATH = f"{FLASK / 'site-packages'}:{Path(__file__).parent / 'cases'}"
PLANTED = """

AUDIT = []


def test_planted(app, client):
    @app.post("/")
    def index():
        AUDIT.append(flask.request.get_data())
        return ""

    for _ in range(50):
        client.post("/", data=b"x" * 10_000)
"""
# These are the first to use mimetypes, linecache, importlib.metadata and OpenSSL.
FILL_CACHES = "test_async_route test_static_files importerrorapp test_run_cert_import test_log_view_exception"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    assert FLASK.is_dir(), "run contrib/hprof-pytest/tests/setup.sh first"
    folder = shutil.copytree(FLASK / "source", tmp_path_factory.mktemp("flask") / "source")
    with open(folder / "tests/test_helpers.py", "a") as file:
        file.write(PLANTED)
    return folder


def test_the_only_leak_is_the_planted_one(run, source):
    done = run(source, "--hprof", PYTHONPATH=PATH)
    assert done.status == 0, done.output
    assert "489 passed" in done.output
    rows = done.ranking("Left behind")
    assert list(rows) == ["test_planted"], done.output
    assert "module test_helpers → AUDIT (list)" in rows["test_planted"]
    assert "AUDIT.append(flask.request.get_data())" in rows["test_planted"]
    assert "a little at a time" not in done.output


def test_the_marker_passes_the_tests_that_fill_caches(run, source):
    done = run(source, "-p", "mark_all", "-k", " or ".join(FILL_CACHES.split()), PYTHONPATH=PATH)
    assert done.status == 0, done.output
