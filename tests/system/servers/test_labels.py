"""Requests and tasks get their labels with no change to the application, and nothing else changes."""

import json
import sys
from pathlib import Path

import pytest

from running import python, run

PROGRAMS = Path(__file__).with_name("programs") / "labelled"


@pytest.mark.parametrize("start", ["before", "after"])
@pytest.mark.parametrize("framework", ["flask", "django", "fastapi", "celery"])
def test_labels_whether_hprof_starts_before_or_after_the_import(tmp_path, framework, start):
    found = json.loads(run([sys.executable, PROGRAMS / "drive.py", framework, start], tmp_path).stdout)
    assert found["seen"] == found["expected"]
    assert found["profiled"] == found["plain"]
    assert any(isinstance(each, list) and each[-1] == "fail" for each in found["plain"])  # the traceback
    assert found["wrappers"][0] > found["wrappers"][1] == 0


def test_each_greenlet_has_its_own_labels(tmp_path):
    source = """
    from gevent import monkey; monkey.patch_all()
    import gevent, hprof, probe

    def serve(name):
        with hprof.label(endpoint=name):
            gevent.sleep(0)
            probe.note()
            gevent.sleep(0)

    with hprof.start(), hprof.label(main=1):
        gevent.joinall([gevent.spawn(serve, name) for name in "ab"])
        probe.note()
    print(probe.SEEN)
    """
    printed = python(tmp_path, source, env={"PYTHONPATH": PROGRAMS}).stdout
    assert printed == "['endpoint=a', 'endpoint=b', 'main=1']\n"
