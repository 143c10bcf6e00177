"""`hprof attach`, with the real gdb and, from Python 3.14, `sys.remote_exec`."""

import contextlib
import os
import subprocess
import sys

import pytest

from running import environment, hprof, report, script

LEAK = """
    import os, queue, select, sys, threading, time
    HOARD = [b"x" * (20_000 + n) for n in range(1000)]
    done = threading.Event()

    def wait_for_input():
        sys.stdin.readline()
        done.set()

    def busy():
        while not done.is_set():
            assert sum([float(str(n)) for n in range(2000)]) == 1999000 and bytearray(5000)

    def on_a_lock():
        done.wait()

    def in_select():
        assert select.select([0], [], [], 600)[0] == [0]

    if sys.argv[1] != "in_select":
        threading.Thread(target=wait_for_input).start()
    names, path = None, list(sys.path)
    names = set(globals())
    print("ready", flush=True)
    globals()[sys.argv[1]]()
    print(set(globals()) - names, sys.path == path, threading.main_thread() is threading.current_thread())
"""


@contextlib.contextmanager
def target(folder, how, python=sys.executable, prelude=""):
    """The program must end as if nothing had happened."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [python, script(folder, f"    {prelude}{LEAK}"), how]
    with subprocess.Popen(command, cwd=folder, env=environment(), text=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        try:
            yield process.pid
            assert process.communicate("\n", timeout=60) == ("set() True True\n", "")
            assert process.returncode == 0
        finally:
            process.kill()


def leak_in(folder, path):
    return " ".join(report(folder, path.strip())["suspects"][0]["path"])


@pytest.mark.parametrize("how", ["busy", "on_a_lock", "in_select"])
def test_the_first_snapshot_shows_what_had_already_leaked(tmp_path, how):
    with target(tmp_path, how) as pid:
        path = hprof(tmp_path, "attach", pid, "-o", "out", "--set", "sampling.interval=64KiB").stdout
        assert os.path.dirname(path) == str(tmp_path / "out") and "HOARD" in leak_in(tmp_path, path)
        later = hprof(tmp_path, "snapshot", pid).stdout.strip()
        assert report(tmp_path, later)["sampling"]["interval"] == 65536
        assert "already runs" in hprof(tmp_path, "attach", pid).stderr


def test_a_python_without_hprof_borrows_this_one(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    with target(tmp_path, "busy", tmp_path / "bare/bin/python") as pid:
        assert "HOARD" in leak_in(tmp_path, hprof(tmp_path, "attach", pid).stdout)


def test_a_config_that_is_wrong_there_is_told_here(tmp_path):
    (tmp_path / "there").mkdir()
    (tmp_path / "there/hprof.toml").write_text("sampling.intervl = 1")
    with target(tmp_path / "there", "busy") as pid:
        [line] = hprof(tmp_path, "attach", pid, status=2).stderr.splitlines()
        assert "did you mean sampling.interval" in line


def test_a_python_whose_layout_is_unknown_is_left_unharmed(tmp_path):
    """Its frames get a spare word, as if a release had added a field."""
    basic_size = "ctypes.c_ssize_t.from_address(id(types.FrameType) + object.__basicsize__ + 16)"
    grow = f"import ctypes, types; {basic_size}.value += 8"
    with target(tmp_path, "busy", prelude=grow) as pid:
        [line] = hprof(tmp_path, "attach", pid, status=2).stderr.splitlines()
        assert "lays out its frames" in line
        assert len(os.listdir(f"/proc/{pid}/task")) == 2


def test_without_gdb_only_a_new_python_can_be_attached_to(tmp_path):
    with target(tmp_path, "busy") as pid:
        done = hprof(tmp_path, "attach", pid, env={"PATH": tmp_path}, status=None)
    if sys.version_info >= (3, 14):
        assert "HOARD" in leak_in(tmp_path, done.stdout)
    else:
        assert done.returncode == 2 and "needs gdb" in done.stderr


def test_another_kind_of_process_is_left_unharmed(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert "is not a Python process" in hprof(tmp_path, "attach", process.pid, status=2).stderr
        assert process.communicate(b"still here")[0] == b"still here"
