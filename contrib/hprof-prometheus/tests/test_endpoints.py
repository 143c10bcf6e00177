import json
import re
import signal
import socket
import sys
from urllib.error import HTTPError
from urllib.parse import quote

import pytest

from serving import CACHE, MIB, free_port, get, listening_addresses, metric, pprof, running, wait_until

APP = """
import os
HOARD = []
def leak():
    HOARD.append(b"x" * (40 << 20))
def app(environ, start_response):
    leak()
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
"""


def python(source, folder, port):
    return running([sys.executable, "-W", "error", "-u", "-c", source], folder, port)


@pytest.fixture(scope="module", params=["sync", "gevent"])
def service(request, tmp_path_factory):
    """gunicorn with two workers, of which one has leaked: the metrics' port, and that worker's pid."""
    folder, port, web = tmp_path_factory.mktemp("service"), free_port(), free_port()
    (folder / "app.py").write_text(APP)
    command = [sys.executable, "-m", "gunicorn", "-w2", "-k", request.param, f"-b127.0.0.1:{web}", "app:app"]
    with running(command, folder, port):
        pid = int(wait_until(lambda: get(web, "/")))
        wait_until(lambda: len(metric(port, "hprof_pid")) == 3)
        yield port, pid


def test_prometheus_scrapes_every_worker(service, tmp_path):
    port, pid = service
    job = {
        "job_name": "hprof",
        "scrape_interval": "2s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    api = free_port()

    def query(text):
        answer = json.loads(get(api, f"/api/v1/query?query={quote(text)}"))
        return [float(row["value"][1]) for row in answer["data"]["result"]]

    with running([CACHE / "prometheus/bin/prometheus", f"--web.listen-address=127.0.0.1:{api}"], tmp_path):
        wait_until(lambda: query("sum(hprof_up)") == [3])
        leak = f'hprof_line_live_bytes{{function="leak",line="5"}} and on(worker) hprof_pid == {pid}'
        assert query(leak) == [pytest.approx(40 * MIB, rel=0.001)]
        assert query("count(hprof_used_bytes < hprof_limit_bytes)") == [3]


def test_pprof_reads_all_workers_or_one(service, tmp_path):
    port, pid = service

    def leaked(query):
        top = pprof(
            tmp_path, "-top", "-lines", "-unit=MB", f"http://127.0.0.1:{port}/debug/pprof/heap{query}"
        )
        return re.findall(r"^ *([\d.]+)MB .* leak \S*app.py:5$", top, re.MULTILINE)

    other = next(int(sample.value) for sample in metric(port, "hprof_pid") if sample.value != pid)
    assert (leaked(""), leaked(f"?pid={pid}"), leaked(f"?pid={other}")) == (["40"], ["40"], [])


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/hprof-dumps/", 404),
        ("GET", "/debug/pprof/heap?pid=x", 404),
        ("GET", "/debug/pprof/allocs?seconds=5", 400),
        ("POST", "/metrics", 405),
    ],
)
def test_nothing_else_is_served(service, method, path, status):
    with pytest.raises(HTTPError) as refusal:
        get(service[0], path, method)
    assert refusal.value.code == status


def test_silent_and_garbled_clients_hold_up_no_other(service):
    address = ("127.0.0.1", service[0])
    with socket.create_connection(address), socket.create_connection(address) as garbled:
        garbled.sendall(b"\xff\r\n\r\n")
        assert garbled.recv(100).startswith(b"HTTP/1.1 400")
        assert metric(service[0], "hprof_up")


def test_it_is_off_until_configured_and_then_on_loopback(tmp_path):
    port = free_port()
    source = f"import hprof; print(); input(); hprof.start({{'prometheus.port': {port}}}); input()"
    with python(source, tmp_path, 0) as program:
        program.stdout.readline()
        assert listening_addresses(program.pid) == []
        print(file=program.stdin, flush=True)
        assert wait_until(lambda: listening_addresses(program.pid)) == [f"0100007F:{port:04X}"]


def test_a_child_takes_over_the_port_and_fork_does_not_warn(tmp_path):
    port = free_port()
    with python("import os; input(); pid = os.fork(); pid and print(pid); input()", tmp_path, port) as parent:
        wait_until(lambda: metric(port, "hprof_pid"))
        print(file=parent.stdin, flush=True)
        child = int(parent.stdout.readline())
        parent.send_signal(signal.SIGKILL)
        wait_until(lambda: [sample.value for sample in metric(port, "hprof_pid")] == [child])
        assert parent.communicate("\n")[1] == ""


def test_a_program_may_close_and_reuse_every_descriptor(tmp_path):
    port = free_port()
    source = """
import os
input()
os.closerange(3, 200)
files = [open(f"file{number}", "w") for number in range(20)]
print(); input()
for file in files:
    file.write("whole"); file.close()
"""
    with python(source, tmp_path, port) as program:
        wait_until(lambda: listening_addresses(program.pid))
        print(file=program.stdin, flush=True)
        program.stdout.readline()
        wait_until(lambda: metric(port, "hprof_pid"))
        assert program.communicate("\n")[1] == ""
    assert [path.read_text() for path in tmp_path.glob("file*")] == ["whole"] * 20


def test_a_port_in_use_is_named_and_the_program_runs_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with python("input()", tmp_path, port) as program:
            assert f"can't serve metrics on 127.0.0.1:{port}" in program.stderr.readline()
            program.communicate("\n")
            assert program.returncode == 0
