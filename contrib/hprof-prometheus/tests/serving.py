"""Runs servers on loopback, and asks them."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

CACHE = Path(__file__).parents[3] / ".ci/cache"
MIB = 1 << 20


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def get(port, path, method="GET"):
    request = Request(f"http://127.0.0.1:{port}{path}", method=method)
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return response.read()


def metric(port, name):
    families = text_string_to_metric_families(get(port, "/metrics").decode())
    return [sample for family in families for sample in family.samples if sample.name == name]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while True:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def running(command, folder, port=None, **settings):
    variables = os.environ | ({"HPROF": "1", "HPROF_PROMETHEUS_PORT": str(port)} if port is not None else {})
    variables |= settings
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def pprof(folder, *arguments):
    go = {"CGO_ENABLED": "0", "GOCACHE": str(CACHE / "go-build"), "GOTOOLCHAIN": "local"}
    command = [CACHE / "go/bin/go", "tool", "pprof", "-symbolize=none", *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | go | {"PPROF_TMPDIR": str(folder)})


def listening_addresses(pid):
    sockets = " ".join(os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir())
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
