"""Keys and values of what piles up, and the ways to name types, threads and samples."""

import itertools
import json
from collections.abc import Iterator

import pytest

import hprof
import running
from handmade import HandmadeHeap
from hprof import cli, notice
from hprof.dumpfile.schema import EdgeKind

PROGRAM = r"""
import collections, dataclasses, threading, hprof

class Message:
    pass

class Request(Message):
    def __init__(self, n):
        self.user, self.tags, self.size, self.body = f"user{n}", ["new", None], n, bytes(3000)

class Retry(Request):
    pass

@dataclasses.dataclass(slots=True)
class Line:
    text: str
    data: bytes

PENDING = collections.OrderedDict((f"req-{n}", Request(n)) for n in range(3001))
LINES = [Line("<script>\x1b[2J\u202e\n" + "x" * 5000 + str(n), b"\xff") for n in range(2000)]
RETRIES = [Retry(n) for n in range(7)]
for name, options in ("private", {}), ("open", {"private": False}):
    hprof.snapshot(f"{name}.hpdump", **options)
hprof.snapshot("numbers.hpdump", private=False, numeric_values=True)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    running.python(folder := tmp_path_factory.mktemp("values"), PROGRAM)
    return folder


@pytest.fixture
def command(capsys, monkeypatch):
    monkeypatch.setattr(notice, "_said", set())

    def run(*words, status=0):
        assert cli.main(list(map(str, words))) == status
        return capsys.readouterr()

    return run


def views(command, path):
    command("report", path, "--html", page := path.with_suffix(".html"))
    whys = (command("why", path, name).out for name in ("Request", "Line"))
    return command("report", path).out, "".join(whys), page.read_text()


def test_a_dump_that_is_not_private_shows_a_few_keys_and_values(folder, command):
    dump = hprof.load(folder / "open.hpdump")
    examples = {each["type"]: each["examples"] for each in dump.report()["suspects"]}
    wanted = [
        f"'req-{n}': Request(user='user{n}', tags=['new', None], size=<int>, …)" for n in (0, 1500, 3000)
    ]
    assert examples["OrderedDict"] == wanted == dump.why(dump.find("OrderedDict")[0].id)[0]["examples"]
    assert examples["list"] == [r"Line(data=b'\xff', text='<script>\x1b[2J\u202e\n" + "x" * 18 + "…')"]
    text, why, page = views(command, folder / "open.hpdump")
    assert f"examples   {wanted[0]}" in text and "Request(user='user" in why
    assert all(examples["list"][0] in view and view.replace("\n", "").isprintable() for view in (text, why))
    assert "user1500" in page and r"&lt;script&gt;\x1b" in page and r"<script>\x1b" not in page
    numbers = hprof.load(folder / "numbers.hpdump")
    assert "size=1500" in numbers.why(numbers.find("OrderedDict")[0].id)[0]["examples"][1]
    assert dump.query("SELECT name, length FROM objects WHERE value = 'user77'") == [
        {"name": None, "length": 6}
    ]


def test_a_private_dump_shows_none(folder, command):
    dump = hprof.load(folder / "private.hpdump")
    assert [each["examples"] for each in (*dump.report()["suspects"], *dump.why("Request"))] == [[]] * 3
    for view in views(command, folder / "private.hpdump"):
        assert "PENDING" in view and "req-" not in view and "xamples  " not in view
    assert dump.query("FROM objects WHERE value LIKE 'user%' OR value LIKE 'req-%'") == []


def test_a_type_goes_by_a_pattern_and_subclasses_are_never_left_out_silently(folder, command, capsys):
    dump = hprof.load(folder / "private.hpdump")
    counts = {"Request+": 3008, "program.Request+": 3008, "Message+": 3008, "program.Message+": 3008}
    counts |= {"Retry": 7, "*etry": 7, "program.Re*": 3008, "Mess*+": 3008, "other.Request+": 0, "prog*": 0}
    assert {name: len(dump.find(name)) for name in counts} == counts
    assert {each.type for each in dump.find("dict")} == {"dict"} and capsys.readouterr().err == ""
    assert {"dict", "OrderedDict"} <= {each.type for each in dump.find("dict+")}
    assert len(dump.find("Request")) == 3001
    told = "hprof: Request leaves out 7 of its subclasses' objects, such as Retry: use Request+\n"
    assert capsys.readouterr().err == told
    notice._said.clear()
    assert command("why", dump.path, "Request").err == told
    assert command("why", dump.path, "Message", status=2).err.endswith("Request, Retry: use Message+\n")
    assert "what keeps 3,008 Message+ alive" in command("why", dump.path, "Message+").out


@pytest.fixture
def sampled(tmp_path):
    """One dict whose own block and whose table were both sampled, and 100 lists of which two were."""
    heap = HandmadeHeap()
    module, stack = heap.root(heap.add("module", name="app"), "app"), heap.stack(("load", "app.py", 3))
    cache = heap.edge(module, heap.add("dict", 90_064), EdgeKind.GLOBAL, "CACHE")
    for size in (64, 90_000):
        heap.sample(stack, size, cache, interval=512 << 10, thread_id=413)
    rows = heap.edge(module, heap.add("tuple"), EdgeKind.GLOBAL, "ROWS")
    for number in range(100):
        row = heap.edge(rows, heap.add("list", 20_000), EdgeKind.ITEM, number)
        if number < 2:
            heap.sample(stack, 20_000, row, interval=512 << 10, thread_id=414 + number)
    for thread_id, name in (413, "loader"), (414, "worker"), (415, "worker"):
        heap.row("threads", thread_id=thread_id, name=name)
    (tmp_path / "hprof-dumps").mkdir()
    return heap.write(tmp_path / "hprof-dumps/app.hpdump")


def test_why_never_estimates_more_than_there_is(sampled, command):
    found = {each["type"]: (each["count"], each["retained_bytes"]) for each in hprof.load(sampled).why()}
    assert found["dict"] == (1, 90_064) and found["list"][0] == 53
    text = command("why", sampled, "dict", "--function", "load").out
    assert "what keeps the dict at" in text and "1 dict, holding about 88 KiB" in text


def test_why_has_a_default_path(sampled, command, monkeypatch):
    monkeypatch.chdir(sampled.parent.parent)
    (sampled.parent.parent / "list").mkdir()
    assert command("why", "list").out == command("why", sampled, "list").out
    for path in (sampled, "hprof-dumps", "absent.hpdump"):
        assert "Missing argument 'TYPE_OR_ID'" in command("why", path, status=2).err


def test_a_thread_goes_by_its_name(sampled, command):
    def report(*threads):
        done = command("report", sampled, "--json", *(f"--thread={thread}" for thread in threads))
        return sum(site["live_bytes"] for site in json.loads(done.out)["sites"]), done.err

    assert report("worker") == report(414, 415) != report(414)
    assert report("loader", 414) == report(413, 414)
    assert report("wroker") == (0, f"hprof: {sampled} has no thread named wroker; did you mean worker?\n")


def test_samples_can_be_indexed_and_are_still_an_iterator(sampled):
    dump = hprof.load(sampled)
    every, samples = list(dump.samples()), dump.samples()
    assert isinstance(samples, Iterator) and next(samples) == every[0]
    assert (len(samples), samples[0], samples[-1], samples[1:3]) == (4, every[0], every[3], every[1:3])
    assert every[0] in samples and list(reversed(samples)) == every[::-1]
    assert [list(itertools.islice(samples, 2)) for _ in range(3)] == [every[1:3], every[3:], []]
    assert dump.samples(thread_id=415)[0] == every[3]
    with pytest.raises(IndexError):
        samples[4]
