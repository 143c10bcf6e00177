"""`hprof top` against a real process: through textual's pilot, and on a real terminal."""

import asyncio
import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
import time

import pytest
from textual.widgets import DataTable, Static

from hprof.cli._top.app import Top
from hprof.cli._top.figures import end_of_path
from running import HPROF, environment, hprof, script, wait_until

SERVICE = r"""
import gc, time

HOARD = []
BALLAST = b"b" * (150 << 20)

def leak():
    HOARD.append(b"x" * (1 << 19))

leak.__code__ = leak.__code__.replace(co_qualname="leak[red]\x1b]0;owned\x07")
while True:
    if len(HOARD) < 280:
        leak()
    if len(HOARD) == 16:
        print("ready", flush=True)
    gc.collect()
    time.sleep(0.125)
"""


@pytest.fixture
def service(tmp_path):
    command = [sys.executable, script(tmp_path, SERVICE, "service.py")]
    variables = environment(HPROF=1, HPROF_OOM_LIMIT="1GiB")
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def rows(app):
    table = app.screen.query_one(DataTable)
    return [" ".join(cell.plain.strip() for cell in table.get_row_at(row)) for row in range(table.row_count)]


def words(app):
    return "\n".join(str(widget.render()) for widget in app.screen.query(Static))


def top_row(app):
    """Empty until the first sample has come."""
    return next(iter(rows(app)), "")


async def until(pilot, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, words(pilot.app)
        await pilot.pause(0.1)


def test_growth_pauses_a_snapshot_and_the_end(service):
    async def watch():
        app = Top(service.pid)
        async with app.run_test(size=(140, 30)) as pilot:
            await until(pilot, lambda: "the longest" in words(app) and "service.py:8" in top_row(app))
            assert rows(app)[0].startswith("+")
            assert r"in leak[red]\x1b]0;owned\x07    HOARD.append" in rows(app)[0]
            assert f"service.py (pid {service.pid})" in words(app)
            assert "of 1.0 GiB in use" in words(app)

            await pilot.press("o")
            assert "150 MiB" in rows(app)[0]
            assert "BALLAST = " in rows(app)[0]

            await pilot.press("s")
            await until(pilot, lambda: "kept by" in words(app))
            assert "module service → HOARD (list)" in words(app)
            assert [os.path.getsize(path) > 0 for path in app.dumps] == [True]

            await pilot.press("escape")
            service.kill()
            await until(pilot, lambda: "has ended" in words(app))
            assert "BALLAST = " in rows(app)[0]

    asyncio.run(watch())


def test_on_a_terminal_no_escape_code_gets_through_and_q_quits_while_the_process_is_stopped(service):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 140, 0, 0))
    os.set_blocking(ours, False)
    seen = bytearray()

    def shows(text):
        try:
            seen.extend(os.read(ours, 1 << 16))
        except BlockingIOError:
            return text in seen
        return shows(text)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [*HPROF, "top", str(service.pid)]
    with subprocess.Popen(command, cwd="/", env=environment(TERM="xterm"), **streams) as top:
        try:
            wait_until(lambda: shows(b"HOARD.append"))
            service.send_signal(signal.SIGSTOP)
            wait_until(lambda: shows(b"it is stopped"))
            os.write(ours, b"q")
            wait_until(lambda: shows(b"") and top.poll() is not None)
        finally:
            top.kill()
            os.close(ours)
            os.close(theirs)
    assert top.returncode == 0
    assert b"\x1b]0;owned" not in seen


def test_workers_come_and_go_and_the_one_that_grows_is_dumped(tmp_path):
    source = """
        import os, select, sys
        HOARD = []
        def work():
            print(os.getpid(), flush=True)
            while os.getppid() == master:
                HOARD.append(b"x" * (1 << 19) * (len(HOARD) < 400))
                select.select([], [], [], 0.1)
        master = os.getpid()
        print(flush=True)
        for _ in sys.stdin:
            if not os.fork():
                work()
                os._exit(0)
    """

    async def watch(master):
        app = Top(master.pid)
        async with app.run_test(size=(140, 40)) as pilot:
            await until(pilot, lambda: "resident" in words(app))
            print(file=master.stdin, flush=True)
            worker = int(master.stdout.readline())
            await until(pilot, lambda: f"Memory of process {worker}" in words(app))
            await until(pilot, lambda: "in 1 of 2" in top_row(app) and "program.py:7" in top_row(app))
            await pilot.press("s")
            await until(pilot, lambda: "kept by" in words(app))
            assert f".{worker}.manual" in app.dumps[0]
            await pilot.press("escape")
            os.kill(worker, signal.SIGKILL)
            await until(pilot, lambda: str(worker) not in words(app) and "Memory: " in words(app))

    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    command = [sys.executable, script(tmp_path, source)]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(HPROF=1), text=True, **pipes) as master:
        master.stdout.readline()
        asyncio.run(watch(master))


def test_a_line_with_hundreds_of_callers_is_whole(tmp_path):
    source = """
        import sys; SIZE = 256 << 10
        def audit():
            return b"x" * SIZE
        KEPT = [eval(compile("audit()", f"view_{number}.py", "eval")) for number in range(256)]
        print("ready", flush=True)
        sys.stdin.read()
    """

    async def first_row(pid):
        app = Top(pid)
        async with app.run_test(size=(140, 30)) as pilot:
            await until(pilot, lambda: rows(app))
            return rows(app)[0]

    command, pipes = (
        [sys.executable, script(tmp_path, source)],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    variables = environment(HPROF=1, HPROF_SAMPLING_INTERVAL="4KiB")
    with subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        row = asyncio.run(first_row(process.pid))
    assert "64 MiB" in row and "program.py:4 in audit" in row


def test_paths_are_as_short_as_keeps_them_apart():
    files = ["/srv/billing/api/models.py", "/srv/shipping/api/models.py", "/srv/shop/app.py", "/app.py"]
    ends = ["billing/api/models.py", "shipping/api/models.py", "shop/app.py", "/app.py"]
    assert [end_of_path(file, set(files)) for file in files] == ends


def test_no_escape_code_gets_into_a_pipe_and_errors_are_one_line(service, tmp_path):
    assert "\x1b" not in hprof(tmp_path, "top", service.pid).stdout
    service.kill()
    service.wait()
    assert (
        hprof(tmp_path, "top", service.pid, status=2).stderr == f"hprof: there is no process {service.pid}\n"
    )
