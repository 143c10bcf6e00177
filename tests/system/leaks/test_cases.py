"""Each leak is the first suspect, and its fixed twin is told that nothing stands out."""

import json
import runpy
from pathlib import Path

import pytest

from running import hprof, script

CASES = Path(__file__).parent / "cases"
FIXES = json.loads((CASES / "fixes.json").read_text())
GRADER = runpy.run_path(str(CASES.parent / "grade.py"))

each_case = pytest.mark.parametrize(
    ("case", "program"),
    [
        pytest.param(case, listing.with_name(f"{case['name']}.py"), id=case["name"])
        for listing in sorted(CASES.glob("*/cases.json"))
        for case in json.loads(listing.read_text())
    ],
)


@each_case
def test_the_first_suspect_is_the_leak(case, program):
    report = GRADER["profile"](program)
    assert GRADER["faults"](case, report) == []
    [other] = [space for space in report["spaces"]["children"] if space["name"] == "other_spaces"]
    assert other["resident_bytes"] < report["spaces"]["resident_bytes"] / 10


@each_case
def test_nothing_stands_out_once_it_is_fixed(case, program, tmp_path):
    wrong, right = FIXES[case["name"]]
    assert wrong in program.read_text()
    twin = script(tmp_path, program.read_text().replace(wrong, right))
    verdict = hprof(tmp_path, "run", twin).stderr
    assert "Nothing stands out" in verdict, verdict


def test_a_growing_cache_outranks_a_larger_static_table():
    cache, table = GRADER["profile"](CASES / "flask_service.py")["suspects"]
    assert (cache["path"][1], cache["growth"]["growing"]) == ("RENDERED (dict)", True)
    assert (table["path"][1], table["growth"]["growing"]) == ("GAZETTEER (dict)", False)
    assert table["retained_bytes"] > 3 * cache["retained_bytes"]
