"""Starts a real server with hprof on, and passes requests to it."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from running import environment, wait_until
from serving.load import FIRST_WINDOW, Service, configure

ROOT = Path(__file__).resolve().parents[3]
REDIS = ROOT / ".ci/cache/redis/bin/redis-server"
_PATHS = {"product": "/products/{}", "quote": "/quote/{}"}


@contextlib.contextmanager
def web_service(folder, command, installed, workers):
    def post(request):
        kind, number, body = request
        with contextlib.closing(http.client.HTTPConnection(*address, timeout=120)) as connection:
            connection.request("POST", _PATHS.get(kind, f"/{kind}").format(number), body.encode())
            response = connection.getresponse()
            assert response.status == 200, response.read()
            response.read()

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(2 * workers) as clients:
        address, command = listener.getsockname(), command.format(fd=listener.fileno(), workers=workers)
        with _profiled(folder, command, installed, pass_fds=[listener.fileno()]):
            yield Service(folder, workers, lambda requests: list(clients.map(post, requests)))


@contextlib.contextmanager
def celery_service(folder, command, installed, workers):
    import celery
    import redis

    def send(requests):
        with client.producer_or_acquire() as producer:
            for kind, number, body in requests:
                arguments = (number, body) if kind in _PATHS else (body,)
                client.send_task(f"shop.tasks.{kind}", arguments, producer=producer, ignore_result=True)
        wait_until(lambda: not broker.llen("celery"), "the queue to empty", 120)

    # The path of a socket can't be as long as that of a test's folder.
    with tempfile.TemporaryDirectory() as short, open(folder / "redis.log", "w") as log:
        path = f"{short}/redis"
        with _running([REDIS, "--port", "0", "--unixsocket", path, "--save", ""], cwd=short, stdout=log):
            wait_until(lambda: os.path.exists(path), "Redis")
            url = f"redis+socket://{path}"
            with (
                redis.Redis(unix_socket_path=path) as broker,
                celery.Celery(broker=url, set_as_current=False) as client,
                _profiled(folder, command.format(broker=url, workers=workers), installed),
            ):
                yield Service(folder, workers, send)


@contextlib.contextmanager
def _profiled(folder, command, installed, **options):
    configure(folder, FIRST_WINDOW)
    program, *arguments = command.split()
    variables = environment(HPROF_CONFIG="service.toml", PYTHONPATH=installed, HOME=folder)
    command = [Path(sys.executable).parent / program, *arguments]
    with open(folder / "log", "w") as log:
        try:
            with _running(command, cwd=folder, env=variables, stdout=log, stderr=log, **options) as process:
                yield
                process.terminate()
                process.wait(60)
        finally:
            print((folder / "log").read_text())
    assert "Traceback" not in (folder / "log").read_text()


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(command, process_group=0, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
