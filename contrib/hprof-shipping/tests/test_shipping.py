import json
import os
import socket
import subprocess
import sys
import time

import pytest
import s3fs
from moto.server import ThreadedMotoServer

HPROF = [sys.executable, "-m", "hprof"]
LEAK = """
import os, sys, time
HOARD = []
def leak():
    for _ in range(100):
        HOARD.append(b"x" * (1 << 20))
leak()
"""
DIE = LEAK + "os.kill(os.getpid(), 9)"
STALLING = """
import time
from fsspec.implementations.local import LocalFileSystem

class Store(LocalFileSystem):
    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("stalling://"))

    def put_file(self, path, target):
        time.sleep(0 if path.endswith("/a") else 3600)
        super().put_file(path, target)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start(folder, source, url, *settings, port=None):
    (folder / "program.py").write_text(source)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "HPROF"))}
    if port:
        variables |= {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        }
    flags = [f"--set={each}" for each in ("oom.limit=100MiB", f"shipping.url={url}", *settings)]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*HPROF, "run", *flags, "program.py"], cwd=folder, env=variables, **pipes)


def run(*arguments, **options):
    return start(*arguments, **options).communicate(timeout=120)[1]


def oom_dumps(folder):
    return {
        path.name: path.read_bytes()
        for path in folder.rglob("*near*limit*.hpdump")
        if path.stat().st_size > 999
    }


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def s3():
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    client = s3fs.S3FileSystem(key="test", secret="test", endpoint_url=f"http://127.0.0.1:{port}")
    client.mkdir("dumps")
    yield client, port
    server.stop()


def test_the_dump_of_a_death_arrives_whole_in_s3(tmp_path, s3):
    client, port = s3
    run(tmp_path, DIE, "s3://dumps/service", port=port)
    client.get("dumps/service", str(tmp_path / "fetched"), recursive=True)
    fetched = oom_dumps(tmp_path / "fetched" / os.uname().nodename)
    assert fetched and fetched.items() >= oom_dumps(tmp_path / "hprof-dumps").items()
    path = next((tmp_path / "fetched").rglob("*.hpdump"))
    report = json.loads(subprocess.check_output([*HPROF, "report", path, "--json"]))
    assert report["complete"] and "HOARD" in " ".join(report["suspects"][0]["path"])


def test_a_failed_copy_is_kept_and_made_by_the_next_run(tmp_path, monkeypatch):
    (tmp_path / "remote").write_text("a file, where the folder should be")
    stderr = run(tmp_path, DIE, tmp_path / "remote")
    assert "is not shipped yet, and is kept: NotADirectoryError" in stderr
    kept = oom_dumps(tmp_path / "hprof-dumps")
    (tmp_path / "remote").unlink()
    monkeypatch.setenv("STORE", str(tmp_path))
    run(tmp_path, "pass", "$STORE/remote")
    assert kept and oom_dumps(tmp_path / "remote") == kept == oom_dumps(tmp_path / "hprof-dumps")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "remote").rglob("*.hpdump")} == {0o600}


def test_a_live_program_tries_again_and_has_no_child(tmp_path):
    (tmp_path / "remote").write_text("a file, where the folder should be")
    source = (
        LEAK
        + "input()\nassert 'fsspec' not in sys.modules\ntry: os.wait()\nexcept ChildProcessError: sys.exit(7)"
    )
    program = start(tmp_path, source, tmp_path / "remote", "shipping.retry=200ms")
    assert any("is not shipped yet" in line for line in program.stderr)
    (tmp_path / "remote").unlink()
    wait_until(lambda: not os.listdir(tmp_path / "hprof-dumps/.hprof-unshipped"))
    assert oom_dumps(tmp_path / "remote")
    program.communicate("\n", timeout=120)
    assert program.returncode == 7


def test_an_unknown_protocol_is_named(tmp_path):
    assert "Protocol not known: nowhere" in run(tmp_path, LEAK, "nowhere://dumps")


def test_a_copy_waits_for_headroom(tmp_path):
    source = "import hprof; hprof.Heap('full').out_of_memory(1, 1)"
    stderr = run(tmp_path, source, tmp_path / "remote", "oom.limit=auto", "shipping.headroom=1000TiB")
    assert "less than shipping.headroom is free" in stderr
    assert not (tmp_path / "remote").exists()


def test_a_store_that_stalls_is_named_while_the_program_runs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = "shipping.timeout=1s", "shipping.retry=200ms"
        program = start(tmp_path, LEAK + "input()", "s3://dumps", *settings, port=silent.getsockname()[1])
        assert any("the store did not take it within shipping.timeout" in line for line in program.stderr)
        program.communicate("\n", timeout=120)
    assert oom_dumps(tmp_path / "hprof-dumps") and os.listdir(tmp_path / "hprof-dumps/.hprof-unshipped")


def test_slow_files_are_named_at_exit_and_hold_up_no_other(tmp_path):
    local, remote = tmp_path / "hprof-dumps", tmp_path / "remote" / os.uname().nodename
    (local / ".hprof-unshipped").mkdir(parents=True)
    remote.mkdir(parents=True)
    for name in "abc":
        (local / name).write_text(name)
        (local / ".hprof-unshipped" / name).touch()
    (tmp_path / "stalling.py").write_text(STALLING)
    (tmp_path / "stalling-1.dist-info").mkdir()
    (tmp_path / "stalling-1.dist-info/entry_points.txt").write_text(
        "[fsspec.specs]\nstalling = stalling.Store"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        stderr = run(tmp_path, "pass", f"stalling://{remote.parent}", "shipping.timeout=6s")
    assert os.listdir(remote) == ["a"] and stderr.count("did not take it") == 2
    assert sorted(os.listdir(local / ".hprof-unshipped")) == ["b", "c"]
