"""`hprof snapshot PID` and the status request, against real processes."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from builds import with_gil_only
from hprof import Error
from hprof.cli._remote.connection import Remote
from hprof.engine.control.protocol import socket_paths
from hprof.system.proc import start_ticks
from running import HPROF, environment, hprof, report, wait_until

ON = {"HPROF": "1", "HPROF_SAMPLING_INTERVAL": "16KiB"}
LEAK = """
    import ctypes, gc, os, sys, time
    HOARD = []

    def leak():
        HOARD.extend(b"x" * (20_000 + n) for n in range(1000))

    leak()
"""
SLEEP = """
    print(os.getpid())
    time.sleep(600)
"""


def start(launch, source=SLEEP, **options):
    process = launch(LEAK + source, **({"env": ON} | options))
    return process, int(process.stdout.readline())


def status_of(pid):
    return Remote(pid).ask({"request": "status"})


def test_a_snapshot_of_a_sleeping_program_by_the_pid_of_hprof_run(launch, tmp_path):
    process, pid = start(launch, before=[*HPROF, "run"], env=None)
    path = hprof(tmp_path, "snapshot", process.pid).stdout.strip()
    assert os.path.dirname(path) == str(tmp_path / "hprof-dumps")
    found = report(tmp_path, path)
    assert (found["reason"], found["complete"], found["process"]["pid"]) == ("manual", True, pid)
    assert "HOARD" in " ".join(found["suspects"][0]["path"])


@with_gil_only("the wait is another: see tests/system/threads")
def test_a_snapshot_waits_for_the_gil_and_says_so(launch, tmp_path):
    source = """
    libc = ctypes.PyDLL(None)  # keeps the GIL
    line = b"%d\\n" % os.getpid()
    libc.write(1, line, len(line))
    libc.getchar()
    time.sleep(600)
    """
    process, pid = start(launch, source)
    command = [*HPROF, "snapshot", str(pid), "-o", "mine.hpdump"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE, text=True
    ) as asker:
        said = next(line for line in asker.stderr if "GIL" in line)
        print(file=process.stdin, flush=True)
    assert (
        said == f"hprof: waiting for the GIL, which the main thread of process {pid} holds in a long C call\n"
    )
    assert asker.returncode == 0 and report(tmp_path, "mine.hpdump")["complete"]
    assert stat.S_IMODE((tmp_path / "mine.hpdump").stat().st_mode) == 0o600
    assert not list(tmp_path.glob(".mine*"))


def test_status_from_a_program_that_closed_every_descriptor(launch):
    source = """
    print(os.getpid())
    os.closerange(0, 10_000)
    while True:
        gc.collect(1)
        time.sleep(0.05)
    """
    process, pid = start(launch, source)
    assert process.stdout.read() == ""
    status = wait_until(lambda: (status := status_of(pid))["collections"] and status)
    assert status["process"]["pid"] == pid
    assert 15e6 < status["sites"][0]["live_bytes"] <= status["live_bytes"] < status["process"]["rss_bytes"]
    assert "leak" in [frame["function"] for frame in status["sites"][0]["stack"]]
    assert status["process"]["used_bytes"] < status["process"]["limit_bytes"]
    assert status["collections"][-1]["duration_ns"] > 0
    wait_until(lambda: not any(fd.is_socket() for fd in Path(f"/proc/{pid}/fd").iterdir()), "no socket")


def test_a_forked_child_answers_for_itself_and_commands_take_turns(launch):
    process, child = start(launch, "    os.fork() and time.sleep(600)" + SLEEP)
    pids = [child, process.pid] * 4
    with ThreadPoolExecutor(len(pids)) as pool:
        assert [status["process"]["pid"] for status in pool.map(status_of, pids)] == pids
    assert not any(map(os.path.lexists, socket_paths(child, start_ticks(child))))


def test_a_stopped_process_is_waited_for_and_its_end_is_told(launch):
    process, pid = start(launch)
    os.kill(pid, signal.SIGSTOP)
    reasons = []
    with pytest.raises(Error, match=f"process {pid} has ended"):
        Remote(pid, lambda reason: (reasons.append(reason), process.kill())).ask({"request": "status"})
    assert "it is stopped" in reasons[0]


def test_errors_name_their_cause(launch, tmp_path):
    process, pid = start(launch, env=ON | {"HPROF_OUTPUT_DIR": "out"})
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "out").touch()
    for arguments, cause in [
        ([pid], "Not a directory"),
        ([pid, "-o", "nowhere/x.hpdump"], "can't write nowhere/x.hpdump"),
        ([os.getpid()], f"`hprof attach {os.getpid()}` starts it"),
        ([2**22 + 1], "there is no process"),
    ]:
        [line] = hprof(tmp_path, "snapshot", *arguments, status=2).stderr.splitlines()
        assert cause in line
    assert process.poll() is None


@pytest.mark.skipif(os.geteuid() != 0, reason="takes two users")
def test_another_user_gets_no_answer_and_root_does(launch):
    process, pid = start(
        launch, "    import hprof.engine.control.requests, _socket, struct; os.setuid(60001)" + SLEEP
    )
    source = f"""if True:
        import os, socket
        from hprof.cli._remote.connection import Remote
        from hprof.system.proc import start_ticks
        from hprof.engine.control.protocol import socket_paths
        os.setuid(60002)
        try:
            Remote({pid})
        except Exception as error:
            print(error)
        path = socket_paths({pid}, start_ticks({pid}))[0]
        with socket.socket(socket.AF_UNIX) as listener:
            os.umask(0)
            listener.bind(path)
            listener.listen()
            listener.settimeout(1)
            try:
                listener.accept()
            except TimeoutError:
                print("no answer")
            os.unlink(path)
    """
    said = subprocess.check_output([sys.executable, "-c", source], env=environment(), text=True).splitlines()
    assert "belongs to another user" in said[0] and said[1] == "no answer"
    assert status_of(pid)["process"]["pid"] == process.pid
