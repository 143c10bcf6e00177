"""Programs that run out of memory, and what their dumps must say."""

import sys
import textwrap
from pathlib import Path

import hprof
from hprof.dumpfile.facts import read_facts
from hprof.system.output_folder import own_files
from running import python

MIB = 1 << 20
RUN_OUT = Path(__file__).parents[2] / "benchmarks/workloads/run_out.py"
# Each way's allocating function, and whether HOARD owns what it allocates.
WAYS = {
    "small_objects": ("small_objects", True),
    "large_blocks": ("large_blocks", True),
    "one_request": ("one_request", False),
    "four_threads": ("small_objects", True),
    "native_blocks": ("native_blocks", False),
    "touched_pages": ("touched_pages", True),
}
# A program's start. Its events are printed, and `fill` takes memory up to a share of the nearest limit.
_PRELUDE = f"""
import mmap, os, resource, sys, threading, time
sys.path.append({str(Path(__file__).parent)!r})
import hprof
from hprof.system import cgroups

MIB = 1 << 20
HOARD, EVENTS = [], []

class Listener:
    @hprof.hookimpl
    def hprof_oom(self, event):
        EVENTS.append(event)

def start(**oom):
    global profiler
    profiler = hprof.start({{"oom": oom}})
    profiler.add_plugin(Listener())
    return profiler

def fill(share):
    usage = profiler.guard.usage()
    for _ in range(int(share * usage.limit_bytes - usage.used_bytes) // (MIB // 4)):
        HOARD.append(b"x" * (MIB // 4 - 4096))

def rest():
    time.sleep(0.7)

def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)

def dumps():
    profiler.flush()
    return profiler.counters()["oom.dumps"]

def limit_address_space(more):
    "A thread that has just started may take its 64 MiB arena between the reading and the limit."
    statm, hard = os.open("/proc/self/statm", os.O_RDONLY), resource.getrlimit(resource.RLIMIT_AS)[1]
    used = 0
    while (now := int(os.pread(statm, 100, 0).split()[0]) * mmap.PAGESIZE) > used + 32 * MIB or not used:
        used = now
        resource.setrlimit(resource.RLIMIT_AS, (used + more, hard))
    os.close(statm)
    resource.setrlimit(resource.RLIMIT_AS, (used + more, used + more))
"""


def source(body):
    return _PRELUDE + textwrap.dedent(body)


def program(folder, body, *arguments, **options):
    return python(folder, source(body), *arguments, **options)


def oom_dumps(folder):
    """The out-of-memory dumps in a folder's hprof-dumps, oldest first."""
    return [file.path for file in own_files(str(folder / "hprof-dumps")) if file.name.is_out_of_memory]


def facts(folder):
    return [read_facts(path) for path in oom_dumps(folder)]


def report_of(path):
    return hprof.load(path).report()


def functions(stack):
    return [frame["function"] for frame in stack]


def under_ulimit(flag, mebibytes, *command):
    return ["sh", "-c", f'ulimit {flag} {mebibytes << 10} && exec "$@"', "sh", *command]


def run_out(way):
    return [sys.executable, RUN_OUT, way]


def assert_names_the_cause(report, way, was_allocated=True):
    """A block that was never allocated has no owner, and shows only as the failed request."""
    function, has_owner = WAYS[way]
    assert report["complete"] and report["heap"]["objects"] > 1000
    assert report["threads"]
    if way == "one_request" or not was_allocated:
        assert report["failed_request"]["bytes"] >= 1 << 30
        assert function in functions(report["failed_request"]["stack"])
        return
    assert function in functions(report["sites"][0]["stack"])
    assert report["sites"][0]["native"] == (way in ("native_blocks", "touched_pages"))
    suspect = report["suspects"][0]
    assert function in functions(suspect["sites"][0]["stack"])
    if has_owner:
        assert "HOARD" in " ".join(suspect["path"])
    else:
        assert suspect["kind"] == "native"
