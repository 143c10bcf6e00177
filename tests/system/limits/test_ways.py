"""Six ways to run out of memory, at full speed, under rlimits and under oom.limit."""

import contextlib
import subprocess

import pytest

from hprof.system.output_folder import is_in_use, own_files
from running import environment, report, run, wait_until
from running_out import MIB, WAYS, assert_names_the_cause, facts, oom_dumps, run_out, under_ulimit


@contextlib.contextmanager
def started(command, folder, **variables):
    """CPython itself may hang once it has no memory, so the program is not waited for."""
    words = list(map(str, command))
    with subprocess.Popen(words, cwd=folder, env=environment(HPROF=1, **variables)) as process:
        try:
            yield process
        finally:
            process.kill()


def has_dumped(folder, reason):
    files = own_files(str(folder / "hprof-dumps"))
    return any(file.name.reason == reason and file.size and not is_in_use(file) for file in files)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("flag", "kind"), [("-v", "address_space"), ("-d", "data")])
def test_under_an_rlimit(tmp_path, flag, kind, way):
    with started(under_ulimit(flag, 200, *run_out(way)), tmp_path) as process:
        wait_until(lambda: process.poll() is not None or has_dumped(tmp_path, "memory_error"))
    assert has_dumped(tmp_path, "memory_error")
    assert (facts(tmp_path)[-1]["limit_kind"], facts(tmp_path)[-1]["limit_bytes"]) == (kind, 200 * MIB)
    assert_names_the_cause(report(tmp_path), way, was_allocated=way != "touched_pages")


@pytest.mark.parametrize("way", WAYS)
def test_under_a_soft_limit(tmp_path, way):
    def is_past_the_limit():
        with open(f"/proc/{process.pid}/statm") as statm:
            return int(statm.read().split()[1]) * 4096 > 400 * MIB

    with started(run_out(way), tmp_path, HPROF_OOM_LIMIT="300MiB") as process:
        wait_until(lambda: process.poll() is not None or is_past_the_limit())
    assert facts(tmp_path)[0]["rss_bytes"] < 300 * MIB
    assert len(oom_dumps(tmp_path)) <= 3
    assert_names_the_cause(report(tmp_path), way)


def test_hprof_run_keeps_the_status_and_points_at_the_cause(tmp_path):
    command = under_ulimit(
        "-v", 200, *run_out("large_blocks")[:1], "-m", "hprof", "run", *run_out("large_blocks")
    )
    done = run(command, tmp_path, status=1)
    verdict = done.stderr.partition("MemoryError")[2]
    assert "HOARD" in verdict or f"hprof report {tmp_path}" in verdict
