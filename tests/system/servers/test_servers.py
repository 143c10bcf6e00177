"""Real servers and pools, started from a config file alone: one worker leaks, and no request may fail."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hprof.cli._remote.connection import Remote
from hprof.dumpfile.facts import read_facts
from running import environment, hprof, report, wait_until
from serving.installing import pip_install

PROGRAMS = Path(__file__).parent / "programs"
BIN = Path(sys.executable).parent
PYTHON = [sys.executable, "-W", "always::DeprecationWarning"]
GUNICORN = [*PYTHON, "-m", "gunicorn", "--workers", "2", "--bind", "fd://{fd}", "flask_app:app"]
# uWSGI embeds Python and forks in C.
UWSGI = [
    str(BIN / "uwsgi"),
    "--virtualenv",
    sys.prefix,
    "--die-on-term",
    "--need-app",
]
UWSGI += ["--http-socket", "fd://{fd}", "--module", "flask_app:app", "--disable-logging", "--master"]
SERVERS = {
    "gunicorn-sync": GUNICORN,
    "gunicorn-preload": [*GUNICORN, "--preload"],
    "gunicorn-gevent": [*GUNICORN, "--worker-class", "gevent"],
    "uvicorn": [
        *PYTHON,
        "-m",
        "uvicorn",
        "--workers",
        "2",
        "--fd",
        "{fd}",
        "--no-access-log",
        "fastapi_app:app",
    ],
    "uwsgi": [*UWSGI, "--processes", "2"],
    "uwsgi-lazy-apps": [*UWSGI, "--processes", "2", "--lazy-apps"],
    "uwsgi-fork-hooks": [*UWSGI, "--processes", "2", "--threads", "2", "--py-call-uwsgi-fork-hooks"],
}
LEAKED_SESSIONS = 1000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def configure(folder, interval):
    (folder / "new.toml").write_text(f'output_dir = "dumps"\n[sampling]\ninterval = {interval}\n')
    os.replace(folder / "new.toml", folder / "service.toml")


@contextlib.contextmanager
def started(folder, command, programs=PROGRAMS, **options):
    """The process must end by itself, or be asked to, with no complaint from hprof or about it."""
    configure(folder, 512 * 1024)
    variables = environment(HPROF_CONFIG="service.toml", PYTHONPATH=programs, HOME=folder)
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stderr=log, start_new_session=True, **options
        )
    with process:
        try:
            yield process
            process.wait(60)
            # A fork server ends a moment after its parent.
            wait_until(lambda: not list(folder.glob("dumps/*.hprec")), "every recorder file to be removed")
        finally:
            print((folder / "log").read_text())
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    log = (folder / "log").read_text()
    assert not [
        word for word in ("hprof:", "Traceback", "multi-threaded", "MonkeyPatchWarning") if word in log
    ]


@contextlib.contextmanager
def load(request):
    """Keep requests coming. The first that fails is raised at the end."""
    workers, enough = set(), threading.Event()

    def keep_asking():
        while not enough.wait(0.005):
            workers.add(request(0)["pid"])

    with ThreadPoolExecutor(2) as clients:
        futures = [clients.submit(keep_asking) for _ in range(2)]
        try:
            wait_until(lambda: len(workers) > 1 or any(future.done() for future in futures), "two workers")
            yield sorted(workers)
        finally:
            enough.set()
            for future in futures:
                future.result()
    assert len(workers) == 2, "no worker was replaced"


def leak_edit_and_find(folder, request):
    def leak_until(sessions):
        wait_until(lambda: request(leaking)["sessions"] >= sessions, "the leak to grow")

    def interval_of(pid):
        return Remote(pid).ask({"request": "status"})["sampling"]["interval"]

    with load(request) as (healthy, leaking):
        leak_until(LEAKED_SESSIONS // 2)
        configure(folder, 64 * 1024)
        wait_until(lambda: interval_of(healthy) == interval_of(leaking) == 64 * 1024, "the reload")
        leak_until(LEAKED_SESSIONS)
        paths = [hprof(folder, "snapshot", pid).stdout.strip() for pid in (leaking, healthy)]

    found = report(folder, "dumps")
    assert (found["process"]["pid"], found["complete"]) == (leaking, True)
    assert paths[0] in [str(folder / path) for path in found["files"]]
    assert healthy in [process["pid"] for process in found["processes"]]
    suspect = found["suspects"][0]
    assert "SESSIONS" in " ".join(suspect["path"])
    assert suspect["retained_bytes"] == pytest.approx(LEAKED_SESSIONS * 30_000, rel=0.05)
    assert suspect["sites"][0]["location"]["function"] == "remember"
    own = {Path(frame["file"]).name for frame in suspect["sites"][0]["stack"] if frame["user"]}
    assert {"service.py"} <= own <= {path.name for path in PROGRAMS.iterdir()}
    # Half was sampled at each interval; the standard error is 10%.
    estimate = sum(site["live_bytes"] for site in suspect["sites"])
    assert estimate == pytest.approx(LEAKED_SESSIONS * 30_000, rel=0.5)
    assert "SESSIONS" not in json.dumps(report(folder, paths[1])["suspects"])


@contextlib.contextmanager
def web_server(folder, command, programs=PROGRAMS):
    def request(leak_in):
        with contextlib.closing(http.client.HTTPConnection(*address, timeout=60)) as connection:
            connection.request("GET", f"/{leak_in}")
            response = connection.getresponse()
            assert response.status == 200
            return json.load(response)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        command = [word.format(fd=listener.fileno()) for word in command]
        with started(folder, command, programs, pass_fds=[listener.fileno()]) as process:
            yield process, request
            process.terminate()


def requests_by_line(process):
    turn = threading.Lock()

    def request(leak_in):
        with turn:
            print(leak_in, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

    return request


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The site-packages into which pip has installed the programs, as one distribution."""
    files = {path.name: path.read_text() for path in PROGRAMS.glob("*.py")}
    return pip_install(tmp_path_factory.mktemp("installed"), files)


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn", "uwsgi"])
def test_an_application_that_pip_installed_is_the_users_code(tmp_path, installed, server):
    (tmp_path / "gunicorn.conf.py").write_text("wsgi_app = 'flask_app:app'")
    commands = SERVERS | {"gunicorn": [str(BIN / "gunicorn"), "--workers", "2", "--bind", "fd://{fd}"]}
    with web_server(tmp_path, commands[server], installed) as (_, request):
        leak_edit_and_find(tmp_path, request)


@pytest.mark.parametrize("server", SERVERS)
def test_a_web_server(tmp_path, server):
    with web_server(tmp_path, SERVERS[server]) as (_, request):
        leak_edit_and_find(tmp_path, request)


def test_a_worker_that_leaks_and_a_healthy_one_that_is_killed_are_both_told_of(tmp_path):
    with web_server(tmp_path, GUNICORN) as (_, request):
        with load(request) as (healthy, leaking):
            wait_until(lambda: request(leaking)["sessions"] >= LEAKED_SESSIONS, "the leak to grow")
        hprof(tmp_path, "snapshot", leaking)
        [recorder] = wait_until(lambda: list(tmp_path.glob(f"dumps/*.{healthy}.hprec")), "its recorder file")
        os.kill(healthy, signal.SIGKILL)
        wait_until(lambda: read_facts(str(recorder))["reason"] == "killed", "the worker's end")

        found, words = report(tmp_path, "dumps"), hprof(tmp_path, "report", "dumps").stdout
        assert (found["suspects"][0]["pid"], found["ending"]["how"]) == (leaking, "running")
        assert [each["pid"] for cause in found["deaths"] for each in cause["processes"]] == [healthy]
        assert "SESSIONS" in words and "1 death" in words and f"(pid {healthy}) was last seen" in words
        recorder.unlink()


@pytest.mark.parametrize("flags", [[], ["--lazy-apps"]], ids=["preforking", "lazy-apps"])
def test_a_killed_uwsgi_worker_leaves_its_evidence_and_its_successor_is_profiled(tmp_path, flags):
    with web_server(tmp_path, [*UWSGI, "--processes", "1", *flags]) as (master, request):
        worker = request(0)["pid"]
        while request(worker)["sessions"] < LEAKED_SESSIONS:
            pass
        os.kill(worker, signal.SIGKILL)
        [recorder] = tmp_path.glob(f"dumps/*.{worker}.hprec")
        wait_until(lambda: read_facts(str(recorder))["reason"] == "killed", "the worker's end")
        successor = request(0)["pid"]
        assert Remote(successor).ask({"request": "status"})["process"]["pid"] == successor != worker

        found = report(tmp_path, recorder)
        assert (found["process"]["pid"], found["process"]["parent_pid"]) == (worker, master.pid)
        assert "remember" in [frame["function"] for frame in found["sites"][0]["stack"]]
        recorder.unlink()  # no other file may stay, and the master's would read as a kill


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool(tmp_path, method):
    with started(tmp_path, [*PYTHON, PROGRAMS / "pool.py", method], **PIPES) as process:
        leak_edit_and_find(tmp_path, requests_by_line(process))
        process.stdin.close()
    assert process.returncode == 0


def test_celerys_prefork_pool_with_tasks_that_pip_installed(tmp_path, installed):
    worker = [*PYTHON, BIN / "celery", "--app", "celery_app", "worker", "--pool", "prefork", "-c", "2"]
    worker += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    sender = [sys.executable, PROGRAMS / "celery_app.py"]
    with (
        started(tmp_path, worker, installed) as process,
        subprocess.Popen(sender, cwd=tmp_path, env=environment(), **PIPES) as client,
    ):
        leak_edit_and_find(tmp_path, requests_by_line(client))
        process.terminate()
    assert process.returncode == 0
