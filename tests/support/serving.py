"""Installs the shop of tests/system/servers with pip, serves it, and keeps it under a steady load."""

import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hprof.dumpfile import names
from hprof.system import proc
from running import environment, run, wait_until

ROOT = Path(__file__).resolve().parents[2]
REDIS = ROOT / ".ci/cache/redis/bin/redis-server"
BASELINE_BYTES = 200 << 20
# What each worker gets in one window: 480 KiB of the leak, and a quarter of what its cache takes.
ROUND = {"quote": 120, "product": 20, "search": 20, "cart": 20, "checkout": 20}
SHORTEST_WINDOW = 0.4
_PATHS = {"product": "/products/{}", "quote": "/quote/{}"}


def pip_install(folder, files):
    """Returns the site-packages that has these files, as the distribution `shop`."""
    files = files | {
        "shop-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1\n",
        "shop-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["shop-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(folder / "shop-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    run([sys.executable, "-m", "pip", "install", "--no-index", "--prefix", folder, wheel.filename], folder)
    return next(folder.glob("lib*/python*/site-packages"))


class Service:
    """`send` takes a list of requests, and returns when they have been served."""

    def __init__(self, folder, workers, send):
        self.folder, self.workers, self._send = folder, workers, send
        self.window, self._random, self._ids = SHORTEST_WINDOW, random.Random(0), itertools.count(1000)

    def warnings(self):
        return [line for line in (self.folder / "log").read_text().splitlines() if "hprof:" in line]

    def worker_pids(self):
        files = (names.parse(path.name) for path in self.folder.glob("dumps/*.hprec"))
        return [name.pid for name in files if _resident_bytes(name.pid) > BASELINE_BYTES]

    def warm_up(self, processes):
        """Waits for the catalogues. A slow machine then gets a longer window, so that a round fits in one."""

        def time_a_round():
            start = time.monotonic()
            self._serve({"search": sum(ROUND.values())})
            return time.monotonic() - start

        wait_until(lambda: time_a_round() and len(self.worker_pids()) >= processes, "the workers", 120)
        if (window := 2 * time_a_round()) > self.window:
            self.window = window
            configure(self.folder, window)
            time.sleep(1)

    def rounds(self, count):
        """One a window. Yields the number of those that have been served."""
        due = time.monotonic()
        for number in range(1, count + 1):
            self._serve(ROUND)
            due = max(due + self.window, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
            yield number

    def _serve(self, counts):
        kinds = [kind for kind, count in counts.items() for _ in range(count * self.workers)]
        self._random.shuffle(kinds)
        self._send([(kind, self._random.randrange(40_000), self._order()) for kind in kinds])

    def _order(self):
        """It takes 4 KiB when it has been parsed."""
        lines = [{"sku": self._random.randrange(40_000), "quantity": 2} for _ in range(7)]
        return json.dumps({"id": next(self._ids), "lines": lines, "note": self._random.randbytes(930).hex()})


def configure(folder, window):
    text = f'output_dir = "dumps"\n[leaks]\nwindow = {window}\n[oom]\nlimit = "512MiB"\n'
    (folder / "new.toml").write_text(text)
    os.replace(folder / "new.toml", folder / "service.toml")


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
    configure(folder, SHORTEST_WINDOW)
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


def _resident_bytes(pid):
    try:
        return proc.memory(pid).resident
    except OSError:
        return 0
