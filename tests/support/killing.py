"""Kills a threaded leak at a random instant, and reads what its recorder holds."""

import random
import subprocess
import sys
import time
from pathlib import Path

import hprof
from running import environment

LEAK = Path(__file__).parent.parent / "sampler" / "programs" / "threaded_leak.py"


def kill_and_read(folder, seed):
    """Even seeds run as users do; odd ones keep a small recorder busy with new stacks and rewrites."""
    busy = {"HPROF_SAMPLING_INTERVAL": "4KiB", "HPROF_DISK_BUDGET": "2MiB"} if seed % 2 else {}
    env = environment(HPROF=1, HPROF_OUTPUT_DIR=folder, **busy)
    with subprocess.Popen([sys.executable, LEAK], env=env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"leaking\n"
            time.sleep(random.Random(seed).uniform(0, 0.25))
        finally:
            process.kill()
    (path,) = folder.glob("*.hprec")
    report = hprof.load(path).report()
    assert (report["reason"], report["complete"], report["process"]["pid"]) == ("killed", True, process.pid)
    largest, *others = report["sites"]
    assert largest["stack"][0]["function"] == "leak"
    assert sum(site["live_bytes"] for site in others) < 10 * 2**20  # temporaries leave nothing behind
    return report
