"""`hprof ps`, `hprof top` in a pipe and `hprof snapshot --all`, against a real master and its workers."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from hprof import load
from hprof.cli import main, ps
from hprof.cli._remote import family
from running import environment, hprof, script, wait_until

# The leaker's line is a library's, and the last worker is a grandchild by way of a shell.
MASTER = """
import json, os, subprocess, sys, time
BALLAST = [os.urandom(20_000) for _ in range(2000)]
HOARD, BODY = [], json.dumps("x" * 3700)

def leak():
    HOARD.extend(json.loads(BODY) for _ in range(5))

def pretend_to_be_old():
    from hprof.engine.control import protocol
    protocol.SNAPSHOT_WITH_OPTIONS = "unheard of"

def worker(name, step, prepare=int):
    if not os.fork():
        prepare()
        os.write(1, f"{name} {os.getpid()}\\n".encode())
        while True:
            step()
            time.sleep(0.02)

worker("leaker", leak)
worker("idle", int)
worker("old", int, pretend_to_be_old)
code = "import os, time; os.write(1, b'grandchild %d\\\\n' % os.getpid()); time.sleep(600)"
subprocess.run(["sh", "-c", '"$0" -c "$1"; true', sys.executable, code])
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    command = [sys.executable, script(folder, MASTER, "shop.py")]
    variables = environment(HPROF=1, HPROF_SAMPLING_INTERVAL="16KiB", HPROF_OOM_LIMIT="512MiB")
    options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen(command, **options) as master:
        try:
            pids = dict(master.stdout.readline().split() for _ in range(4))
            found = SimpleNamespace(folder=folder, master=master.pid, **{k: int(v) for k, v in pids.items()})
            wait_until(lambda: len(family.profiled(master.pid)) == 5)
            yield found
        finally:
            os.killpg(master.pid, signal.SIGKILL)


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: family.profiled(pid)[0].is_stopped)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def rows_of(text):
    return {int(pid): rest for pid, rest in re.findall(r"^ *(\d+)  (.*)", text, re.MULTILINE)}


def test_ps_has_the_tree_and_the_trends_also_of_a_stopped_worker(service):
    def rows_if_told():
        rows = rows_of(CliRunner().invoke(ps.command).stdout)
        is_told = all("steady for" in rows[pid] for pid in (service.master, service.idle, service.grandchild))
        return is_told and "growing" in rows[service.leaker] and rows

    rows = wait_until(lambda: rows_if_told() or time.sleep(0.5))
    pids = list(rows)[list(rows).index(service.master) :][:5]
    assert set(pids[1:]) == {service.leaker, service.idle, service.old, service.grandchild}
    assert rows[service.master].startswith("shop.py ") and all(rows[pid].startswith("└ ") for pid in pids[1:])
    assert re.search(r"MiB +\d+% of 512 MiB \(config\) +growing .* for .*, full in ", rows[service.leaker])
    with stopped(service.idle):
        assert "stopped; steady" in rows_of(hprof("/", "ps").stdout)[service.idle]


def test_top_has_a_slow_leak_on_its_first_screen_and_the_inherited_once(service):
    def screen_if_told():
        screen = hprof("/", "top", service.master).stdout
        return f"Memory of process {service.leaker}" in screen and "in 1 of 5" in screen and screen

    screen = wait_until(screen_if_told)
    first, *others = screen.partition("Allocated by\n")[2].splitlines()
    assert re.search(r"^ *\+.* in 1 of 5 .*shop.py:7 in leak +HOARD.extend", first)
    [ballast] = re.findall(r"^ +(\d+) MiB .*BALLAST", "\n".join(others), re.MULTILINE)
    assert 30 < int(ballast) < 50
    assert len(rows_of(screen)) == 5


def test_set_is_for_that_dump_alone(service, capsys):
    def options(*flags):
        assert main(["snapshot", str(service.grandchild), *flags]) == 0
        record = load(capsys.readouterr().out.strip()).record("options")
        return record["private"], record["simplify"]

    assert options("--set", "dump.private=false", "--set", "dump.simplify=on") == (False, True)
    assert options() == (True, False)


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("dump.privat=false", "no option dump.privat; did you mean dump.private"),
        ("dump.private=maybe", "dump.private = 'maybe': expected"),
        ("dump.at_exit=true", "dump.at_exit is an option of the whole process"),
        ("dump.private", "expected KEY=VALUE"),
        ("dump.private=true", "runs an older hprof"),
    ],
)
def test_what_cannot_be_set_is_an_error_and_no_dump(service, capfd, assignment, cause):
    before = set(service.folder.glob("*/*.hpdump"))
    assert main(["snapshot", str(service.old), "--set", assignment]) == 2
    [line] = capfd.readouterr().err.splitlines()
    assert cause in line and set(service.folder.glob("*/*.hpdump")) == before


def test_all_names_those_that_fail_and_says_how_to_read_the_others(service, capfd):
    with stopped(service.idle):
        status = main(["snapshot", str(service.master), "--all", "--set", "dump.simplify=true"])
    paths, said = (text.splitlines() for text in capfd.readouterr())
    pids = [load(path).record("process")["pid"] for path in paths]
    assert (status, sorted(pids)) == (1, sorted([service.master, service.leaker, service.grandchild]))
    assert f"hprof: no dump of {service.idle}: process {service.idle} is stopped" in said
    assert any(f"no dump of {service.old}" in line for line in said)
    assert "dumped 3 of 5" in said[-1]
    command = shlex.split(said[-1].partition("run: hprof ")[2])
    assert set(pids) <= {
        each["pid"] for each in json.loads(hprof("/", *command, "--json").stdout)["processes"]
    }


def test_without_a_process_ps_says_so(monkeypatch):
    monkeypatch.setattr(ps, "profiled", list)
    assert CliRunner().invoke(ps.command).stdout.startswith("No process is running with hprof.")


def test_a_reading_that_is_stuck_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(family, "_PATIENCE_SECONDS", 1)
    freed = threading.Event()
    assert family.in_time(lambda each: freed.wait() if each == 2 else each, [1, 2, 3]) == [1, None, 3]
    freed.set()
