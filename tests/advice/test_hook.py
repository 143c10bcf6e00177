"""Any plugin can name objects and add findings, through `hprof_inspect`."""

import json
import sys

import pytest

from running import hprof, python, run, script

PROGRAM = """
    import hprof

    class Session:
        def __init__(self, closed, size):
            self.closed, self.rows = closed, [bytearray(1000) for _ in range(size)]

    LAST = Session(None, 8000)
    OPEN = Session(True, 10)
    hprof.snapshot("heap.hpdump")
"""
SESSIONS = """
    import hprof

    @hprof.hookimpl
    def hprof_inspect(heap):
        sessions = heap.find("Session")
        found = heap.references(sessions)
        is_none = (found["name"] == "closed") & (heap.column("type", found["target"]) == "NoneType")
        stale = sessions[found["source"][is_none]]
        heap.name(stale, "never <closed>")
        finding = f"the session {heap.place(stale)} was never closed"
        heap.advise(stale, "stale", 8 << 20, finding, "Call `close()`.")
        for rank in (2, 3, 4):
            heap.advise(stale, "more", (8 << 20) - rank, f"it is number {rank}", "Change it.")
        heap.advise(sessions, "census", 0, "there are two sessions", "Have fewer.")
"""
BROKEN = """
    import hprof

    @hprof.hookimpl
    def hprof_inspect(heap):
        heap.name(heap.find("list"), "half done")
        heap.advise(heap.find("list"), "half", 1 << 30, "it is half done", "Finish it.")
        heap.name([1 << 40], "no such object")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hook")
    python(folder, PROGRAM)
    for name, group, source in (("sessions", "hprof", SESSIONS), ("broken", "hprof.analysis", BROKEN)):
        (folder / f"{name}-1.dist-info").mkdir()
        script(folder, f"[{group}]\n{name} = {name}", f"{name}-1.dist-info/entry_points.txt")
        script(folder, source, f"{name}.py")
    return folder


def report(folder, *options):
    return hprof(folder, "report", "heap.hpdump", *options, env={"PYTHONPATH": folder})


def test_a_name_and_a_finding_are_in_every_view_and_a_broken_plugin_is_set_aside(folder):
    done = report(folder, "--json")
    found = json.loads(done.stdout)
    assert found["suspects"][0]["path"][1] == "LAST (Session never <closed>)"
    assert [each["kind"] for each in found["advice"]] == ["stale", "more", "more", "more", "census"]
    assert found["advice"][0] == {
        "kind": "stale",
        "saving_bytes": 8 << 20,
        "path": ["module program", "LAST (Session never <closed>)"],
        "text": "The session LAST was never closed. Call `close()`.",
    }
    [line] = done.stderr.splitlines()
    assert line.startswith("hprof: plugin broken is set aside: it raised in hprof_inspect: objects go by")
    assert "half done" not in done.stdout

    text = report(folder).stdout
    assert "→ LAST (Session never <closed>)" in text
    assert "Could save:  8.0 MiB: the session LAST was never closed\n" in text
    assert "it is number 3" in text and "it is number 4" not in text
    report(folder, "--html", "page.html")
    page = (folder / "page.html").read_text()
    assert "LAST (Session never &lt;closed&gt;)" in page and "there are two sessions" in page


def test_load_asks_the_plugins_that_are_not_disabled(folder):
    source = """if True:
        import os, hprof
        for disabled in ("broken", "broken,sessions"):
            os.environ["HPROF_PLUGINS_DISABLE"] = disabled
            dump = hprof.load("heap.hpdump")
            print(dump.find("Session")[0].path()[1], len(dump.report()["advice"]))
    """
    done = run([sys.executable, "-c", source], folder)
    assert (done.stdout, done.stderr) == ("LAST (Session never <closed>) 5\nLAST (Session) 0\n", "")
