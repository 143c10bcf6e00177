"""Requests and tasks get their labels with no change to the application, and nothing else changes."""

import json
import sys
from pathlib import Path

import pytest

from running import run

PROGRAMS = Path(__file__).with_name("programs") / "labelled"


@pytest.mark.parametrize("start", ["before", "after"])
@pytest.mark.parametrize("framework", ["flask", "django", "fastapi", "celery"])
def test_labels_whether_hprof_starts_before_or_after_the_import(tmp_path, framework, start):
    found = json.loads(run([sys.executable, PROGRAMS / "drive.py", framework, start], tmp_path).stdout)
    assert found["seen"] == found["expected"]
    assert found["profiled"] == found["plain"]
    assert any(isinstance(each, list) and each[-1] == "fail" for each in found["plain"])  # the traceback
    assert found["wrappers"][0] > found["wrappers"][1] == 0
