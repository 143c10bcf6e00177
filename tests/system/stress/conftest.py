"""HPROF_TEST_SEED and HPROF_TEST_TURNS make other and longer runs."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

import hprof
from dumps import Seen
from libraries import compile_library
from running import run, script

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return compile_library(PROGRAMS / "unlocked.c", tmp_path_factory.mktemp("library") / "libunlocked.so")


@pytest.fixture
def launch(tmp_path, library):
    """Runs a program that has the names of programs/turmoil.py."""

    def launch(source, *, before="", wrapper=(), flags=(), env=None, **options):
        program = script(tmp_path, f"{before}\nfrom turmoil import *\n{textwrap.dedent(source)}")
        settings = {
            "PYTHONPATH": PROGRAMS,
            "STRESS_LIBRARY": library,
            "STRESS_SEED": os.environ.get("HPROF_TEST_SEED", 1),
            "STRESS_TURNS": os.environ.get("HPROF_TEST_TURNS", 24),
        }
        return run(
            [*wrapper, sys.executable, *flags, program], tmp_path, env=settings | (env or {}), **options
        )

    return launch


@pytest.fixture
def stress(tmp_path, launch):
    """Runs such a program to `finish()`, checks every dump that it took, and returns the last one."""

    def stress(source, **options):
        done = launch(textwrap.dedent(source) + "\nfinish()", **options)
        assert (done.stdout, done.stderr) == ("finished 200\n", "")
        for path in tmp_path.glob("*.hpdump"):
            assert_is_whole(path)
        last = hprof.load(tmp_path / "last.hpdump")
        assert live_bytes(last, "hoard") == pytest.approx(20e6, rel=0.1)
        assert live_bytes(last, "work") + live_bytes(last, "shuffle") < 1e6
        assert not list(tmp_path.rglob("*.hprec"))
        return last

    return stress


def assert_is_whole(path):
    seen = Seen(path)
    markers = seen.instances("Marker")
    assert len(markers) == 1000
    assert seen.path(markers[0])[-2].name == "MARKERS"
    assert seen.contents.maps["process"]["consistent"]
    assert not seen.contents.record("counters").get("walk.crashed_objects")


def live_bytes(dump, function):
    return sum(site.live_bytes for site in dump.sites() if any(f.function == function for f in site.stack))
