"""Each leak is the first suspect, and its fixed twin is told that nothing stands out."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from builds import FREE_THREADED
from running import hprof, script
from running import report as report_of

CASES = Path(__file__).parent / "cases"
FIXES = json.loads((CASES / "fixes.json").read_text())
GRADER = runpy.run_path(str(CASES.parent / "grade.py"))
FOLDERS = (CASES / "patterns", CASES / "reported")
PROGRAMS = {program.stem: program for folder in FOLDERS for program in sorted(folder.glob("*.py"))}
TRUTHS = {case["name"]: case for folder in FOLDERS for case in GRADER["load_cases"](folder)}
if sys.version_info >= (3, 14):  # which keeps them in a list
    STORE = "atexit.register(functools.partial(flush, spool))"
    TRUTHS["exit_handlers"] |= {"holder_any": ["list"], "stored_by": STORE}
# The checks that hprof fails. A Mock computes the name of its list, and a dump withholds such names.
KNOWN_FAULTS = {"mock_calls": {"path"}}
# An event loop makes this one's stores, with none of the user's code running.
MAY_NAME_NO_STORE = {"asyncio_race"}


@pytest.fixture(scope="module", params=PROGRAMS)
def profiled(request):
    return TRUTHS[request.param], GRADER["profile"](PROGRAMS[request.param])


def test_the_first_suspect_is_the_leak(profiled):
    case, report = profiled
    faults = GRADER["faults"](case, report)
    assert set(faults) == KNOWN_FAULTS.get(case["name"], set()), faults
    [other] = [space for space in report["spaces"]["children"] if space["name"] == "other_spaces"]
    assert other["resident_bytes"] < report["spaces"]["resident_bytes"] / 10


def test_the_storing_line_is_named(profiled):
    case, report = profiled
    if case["stored_by"] is None:
        assert report["suspects"][0]["stored_at"] is None
    else:
        assert GRADER["names_the_store"](case, report) or case["name"] in MAY_NAME_NO_STORE


def test_four_in_five_storing_lines_must_be_named():
    containers = 1 + sum(bool(case["stored_by"]) for case in TRUTHS.values())  # and flask_service
    assert 5 * len(MAY_NAME_NO_STORE) <= containers


def test_a_wrong_type_is_a_fault(profiled):
    case, report = profiled
    suspect = report["suspects"][0]

    def new_faults(**changes):
        changed = GRADER["faults"](case, {"suspects": [suspect | changes]})
        return changed.keys() - GRADER["faults"](case, report).keys()

    other = {"name": "Other", "count": 10**9, "bytes": suspect["retained_bytes"]}
    assert new_faults(type="Other") == {"holder"}
    assert new_faults(made_of=[other]) == {"made of"}
    assert new_faults(stored_at={"source": "other()"}) == {"stored by"}
    for key in ("count", "bytes"):
        scarce = [row | {key: 1} for row in suspect["made_of"]]
        assert new_faults(made_of=[other, *scarce]) == {"made of"}


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("lru_method", "holder_any", []),
        ("lru_method", "holder_any", [""]),
        ("lru_method", "piles_up", None),
        ("lru_method", "piles_up", {}),
        ("lru_method", "piles_up", {"dict": 0}),
        ("lru_method", "path_any", []),
        ("lru_method", "site_any", ["bill_customer", ""]),
        ("ujson_write", "path_any", [""]),
        ("ctypes_string", "piles_up", {}),
    ],
)
def test_a_case_that_checks_nothing_is_refused(name, key, value, tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps([TRUTHS[name] | {key: value}]))
    with pytest.raises(ValueError, match=f"{name} checks nothing with its {key}$"):
        GRADER["load_cases"](tmp_path)


def is_growing(suspect):
    return bool(suspect["growth"] and suspect["growth"]["growing"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_nothing_stands_out_once_it_is_fixed(name, tmp_path):
    source, (wrong, right) = PROGRAMS[name].read_text(), FIXES[name]
    assert wrong in source
    twin = script(tmp_path, source.replace(wrong, right))
    verdict = hprof(tmp_path, "run", twin).stderr
    # Without a GIL the collector runs more seldom, so that garbage may be much of a healthy process.
    suspects = report_of(tmp_path)["suspects"] if FREE_THREADED else None
    is_only_garbage = suspects and {each["kind"] for each in suspects} == {"garbage"}
    assert "Nothing stands out" in verdict or (is_only_garbage and not any(map(is_growing, suspects))), (
        verdict
    )


def test_a_growing_cache_outranks_a_larger_static_table():
    cache, table = GRADER["profile"](CASES / "flask_service.py")["suspects"]
    assert (cache["path"][1], cache["growth"]["growing"]) == ("RENDERED (dict)", True)
    assert (table["path"][1], table["growth"]["growing"]) == ("GAZETTEER (dict)", False)
    assert (cache["stored_at"]["source"], table["stored_at"]) == ("RENDERED[n] = GAZETTEER[n] * 22", None)
    assert table["retained_bytes"] > 3 * cache["retained_bytes"]
