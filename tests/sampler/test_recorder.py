import contextlib
import os
import random
import signal
import stat
from pathlib import Path

import pytest

import hprof
from hprof.dumpfile.recorder.reader import read_recorder
from killing import kill_and_read
from libraries import compile_library
from running import python

START = """
import os, sys, time, hprof
from hprof.dumpfile.recorder.reader import recorder_facts
kept = []
def leak(count=200):
    kept.extend([b"x" * 100_000 for _ in range(count)])
"""


def killed(folder, source, **options):
    done = python(folder, START + source + "\nos.kill(os.getpid(), 9)", status=-signal.SIGKILL, **options)
    assert done.stderr == ""
    return sorted(folder.glob("hprof-dumps/*.hprec"))


def live_in(path, function):
    sites = hprof.load(path).report()["sites"]
    return sum(site["live_bytes"] for site in sites if any(function == f["function"] for f in site["stack"]))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    source = "p = hprof.start({'sampling.interval': 4096}); p.labels['job'] = 'é'; p.flush(); leak()"
    return killed(tmp_path_factory.mktemp("recorded"), source)[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_instant_leaves_a_report(tmp_path, seed):
    kill_and_read(tmp_path, seed)


def test_the_file_is_private_and_current(recorded):
    assert stat.S_IMODE(recorded.stat().st_mode) == 0o600
    assert live_in(recorded, "leak") == pytest.approx(20_000_000, rel=0.01)
    contents = read_recorder(str(recorded))
    assert contents.record("process")["labels"] == {"job": "é"}
    assert contents.record("sampling")["interval"] == 4096
    assert contents.table("timeline")["live_bytes"][-1] > 15_000_000
    assert contents.record("process")["rss_bytes"] > 20_000_000


def test_it_reads_as_running_and_goes_at_exit(tmp_path):
    source = (
        "p = hprof.start(); os.closerange(3, 999); leak(); print(recorder_facts(p.recorder.path)['reason'])"
    )
    assert python(tmp_path, START + source).stdout == "running\n"
    assert not list(tmp_path.glob("*/*.hprec"))


def test_a_forked_child_has_a_file_of_its_own(tmp_path):
    paths = killed(
        tmp_path,
        """
def in_child(): leak(300)
p = hprof.start({"sampling.interval": 4096})
leak(100)
for is_killed in (True, False):
    if not os.fork():
        in_child()
        os.kill(os.getpid(), 9) if is_killed else os._exit(0)
    os.wait()
""",
    )
    found = sorted((round(live_in(path, "leak"), -6), round(live_in(path, "in_child"), -6)) for path in paths)
    assert found == [(10_000_000, 0), (40_000_000, 30_000_000)]


def test_a_late_leak_is_named_after_the_log_has_filled_many_times(tmp_path):
    (path,) = killed(
        tmp_path,
        """
p = hprof.start({"sampling.interval": 4096, "disk_budget": "2MiB"})
size = os.path.getsize(p.recorder.path)
for n in range(4000):
    exec(compile("kept.append(bytes(8000))", f"generated_{n}_{'x' * 80}", "exec"))
leak()
while not p.counters()["recorder.rewrites"]: time.sleep(0.01)
began = time.time_ns()
while recorder_facts(p.recorder.path)["time_ns"] < began + 600_000_000: time.sleep(0.05)
assert os.path.getsize(p.recorder.path) == size <= 128 * 1024
""",
    )
    assert live_in(path, "leak") == pytest.approx(20_000_000, rel=0.01)


def test_collections_are_listed_by_default(tmp_path):
    (path,) = killed(
        tmp_path,
        """
import gc
gc.collect(), gc.disable()
p = hprof.start()
for _ in range(1001):
    cycle = []; cycle.append(cycle)
gc.collect()
hprof.snapshot("heap.hpdump")
began = time.time_ns()
while recorder_facts(p.recorder.path)["time_ns"] < began + 800_000_000: time.sleep(0.05)
""",
    )
    for each in (path, tmp_path / "heap.hpdump"):
        collections = hprof.load(each).table("collections")
        assert list(collections["generation"]) == [2] and collections["collected"][0] >= 1000


def test_it_follows_the_output_folder(tmp_path):
    killed(tmp_path, "p = hprof.start(); leak(); p.configure({'output_dir': 'elsewhere'})")
    (path,) = tmp_path.glob("*/*.hprec")
    assert path.parent.name == "elsewhere"
    assert live_in(path, "leak") > 0


def test_no_room_on_the_disk_costs_only_the_recorder(tmp_path):
    source = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
p = hprof.start(); leak()
print(p.recorder.path, p.sampler.live_bytes > 0)
"""
    done = python(tmp_path, START + source)
    assert done.stdout == "None True\n"
    assert "no flight recorder" in done.stderr and "File too large" in done.stderr
    assert not list(tmp_path.glob("*/*.hprec"))


def test_a_file_that_is_cut_does_not_end_the_program(tmp_path):
    source = """
p = hprof.start(); leak()
os.truncate(p.recorder.path, 0); leak()
print(p.counters()["recorder.file_lost"])
"""
    assert python(tmp_path, START + source).stdout == "1\n"

    shim = compile_library(Path(__file__).parent / "programs" / "old_kernel.c", tmp_path / "old_kernel.so")
    source = "import signal; signal.signal(signal.SIGBUS, signal.SIG_DFL)  # a sanitizer catches it" + source
    source += """
import mmap
with open("own", "wb+") as file:
    file.truncate(4096); mapping = mmap.mmap(file.fileno(), 4096); file.truncate(0)
    sys.stdout.flush(); mapping[0]  # the program's own fault still ends it
"""
    preload = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {shim}".strip()}
    assert python(tmp_path, START + source, env=preload, status=-signal.SIGBUS).stdout == "1\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:40], "cut inside its header"),
        (lambda data: b"#!/bin/sh\n" + data, "not an hprof"),
        (lambda data: data[:15] + b"\2" + data[16:], "newer"),
        (lambda data: data[:16] + b"\xff" * 99 + data[115:], "damaged"),
        (lambda data: data[:73728] + bytes(len(data) - 73728), "damaged"),
    ],
)
def test_a_bad_file_gets_its_cause(recorded, tmp_path, change, cause):
    (tmp_path / "bad.hprec").write_bytes(change(recorded.read_bytes()))
    with pytest.raises(hprof.DumpError, match=cause):
        hprof.load(tmp_path / "bad.hprec")


def test_a_cut_file_says_so(recorded, tmp_path):
    for size in (200, 30_000, 73_800):
        (tmp_path / "cut.hprec").write_bytes(recorded.read_bytes()[:size])
        assert hprof.load(tmp_path / "cut.hprec").report()["complete"] is False


def test_any_bytes_give_a_report_or_an_error(recorded, tmp_path):
    whole, path, chance = recorded.read_bytes()[:90_000], tmp_path / "changed.hprec", random.Random(0)
    used = [place for place, byte in enumerate(whole) if byte]
    reports = 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 200))):
        data = bytearray(whole)
        for place in chance.sample(used, chance.choice((1, 2, 10))):
            data[place + chance.randrange(8)] = chance.choice((0, 255, chance.randrange(256)))
        path.write_bytes(data)
        with contextlib.suppress(hprof.DumpError):
            reports += "sites" in hprof.load(path).report()
    assert reports > 20
