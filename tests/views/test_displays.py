"""What a prompt or a notebook shows of a dump and its answers, and that those are still plain data."""

import copy
import json
import pickle

import pytest

import hprof
from showcase import showcase

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J"


class Printer(list):
    text = list.append


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    for name, entries in (("old", 10), ("new", 40)):
        showcase(entries, HOSTILE, program=HOSTILE).write(folder / f"{name}.hpdump")
    return hprof.load(folder / "old.hpdump"), hprof.load(folder / "new.hpdump")


@pytest.fixture(params=["report", "diff", "why"])
def answer(request, dumps):
    old, new = dumps
    return {"report": new.report, "diff": lambda: new.diff(old), "why": lambda: new.why(HOSTILE)}[
        request.param
    ]()


def test_displays_are_short_and_escaped_and_name_the_holder(answer):
    answer._repr_pretty_(printer := Printer(), False)
    [text], html = printer, answer._repr_html_()
    assert len(repr(answer)) < 300 and len(text) < 2000 and len(html) < 8000
    assert "CACHE (dict)" in text and "CACHE (dict)" in html and ":41 in load_" in text
    assert "&lt;img" in html and "<img" not in html and "\x1b" not in text + html + repr(answer)


def test_an_answer_is_plain_data_to_a_program(answer):
    plain = json.loads(json.dumps(answer))
    assert isinstance(answer, type(plain))
    for twin in (copy.copy(answer), copy.deepcopy(answer), answer.copy(), pickle.loads(pickle.dumps(answer))):
        assert twin == answer and json.loads(json.dumps(twin)) == plain
    assert b"hprof.report" not in pickle.dumps(answer)


def test_an_answer_that_was_edited_can_still_be_shown(dumps):
    report = dumps[1].report()
    report.clear()
    report["mine"] = 1
    assert (repr(report), report._repr_html_()) == ("{'mine': 1}", None)
    assert "No such objects" in repr(dumps[1].why("Missing"))


def test_a_dump_says_what_it_is(dumps):
    html = dumps[1]._repr_html_()
    assert "64 MiB" in html and "new.hpdump" in html and "&lt;img" in html and "<img" not in html
    assert len(repr(dumps[1].object_graph())) < 300
