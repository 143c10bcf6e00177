"""Runs a command in a guest, whose kernel keeps it to 200 MiB."""

import functools
import os
import re
import sys
import tempfile
from pathlib import Path

from running import python, run

ROOT = Path(__file__).parents[3]
CGROUPS = {"v2": [], "oom-group": ["--oom-group"], "v1": ["--cgroup", "v1"]}


@functools.cache
def code_files():
    """What a profiled program maps. A kernel that can evict these does so over and over, rather than kill."""
    source = """
        import ctypes, mmap, hprof
        with hprof.start():
            print(open("/proc/self/maps").read())
    """
    with tempfile.TemporaryDirectory() as folder:
        return re.findall(r" r-xp .*? (/.*)", python(Path(folder), source).stdout)


def in_guest(folder, cgroup, *command, status, swap="0"):
    cache = os.environ.get("MEMCAGE_CACHE", ROOT / ".ci/cache/memcage")
    cage = [sys.executable, ROOT / "tests/system/cage/memcage", "--limit", "200M", "--swap", swap]
    cage += ["--timeout", "1500", *CGROUPS[cgroup], "--cached", *code_files(), "--"]
    return run([*cage, *command], folder, env={"MEMCAGE_CACHE": cache}, status=status, timeout=1560)


def caged(folder, cgroup, *command, status=137):
    done = in_guest(folder, cgroup, *command, status=status)
    assert ("oom_kill=0" in done.stderr) == (status == 0), done.stderr
    return done
