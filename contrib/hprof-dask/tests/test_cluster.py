"""Real local clusters, with two worker processes under nannies."""

import json
import time

import dask
import pytest
from distributed import Client, KilledWorker, LocalCluster

import hprof
import hprof_dask

TASKS = """
import time

HOARD = []

def hoard_forever():
    while True:
        HOARD.append(b"x" * (1 << 20))
        time.sleep(0.002)

def hoard(_):
    HOARD.append(b"x" * (4 << 20))

def churn(_):
    return len(b"x" * (30 << 20))
"""


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    (tmp_path / "leaky_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    return __import__("leaky_tasks")


@pytest.fixture
def client(tasks):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=2, threads_per_worker=2, memory_limit="400MiB", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_killed_worker_names_the_task_and_the_owner(client, tasks):
    client.register_plugin(hprof_dask.HprofPlugin())
    bystanders = [
        client.submit(time.sleep, 5, workers=[w], pure=False, allow_other_workers=True)
        for w in client.nthreads()
    ]
    with pytest.raises(KilledWorker):
        client.submit(tasks.hoard_forever, key="ingest-7").result()
    client.cancel(bystanders)

    report = hprof_dask.report(client, timeout=120)

    dead, *living = report["workers"]
    assert report["verdict"] == "1 worker died. Task ingest took the most memory."
    assert (dead["alive"], dead["reason"], dead["task"]) == (
        False,
        "killed",
        {"name": "ingest", "key": "ingest-7"},
    )
    assert "HOARD" in " ".join(dead["suspects"][0]["path"])
    assert dead["suspects"][0]["sites"][0]["stack"][0]["function"] == "hoard_forever"
    assert [life["alive"] for life in living] == [True, True]
    assert hprof.load(dead["folder"]).complete
    assert all(word in str(report) for word in ("ingest-7", "HOARD", 'HOARD.append(b"x" * (1 << 20))'))
    assert json.loads(json.dumps(report)) == report


def test_a_leak_over_many_tasks_is_merged_and_told_from_churn(client, tasks):
    with pytest.raises(hprof.Error, match="no worker is profiled"):
        hprof_dask.report(client)
    with pytest.raises(hprof.ConfigError, match=r"did you mean sampling\.interval"):
        client.register_plugin(hprof_dask.HprofPlugin({"sampling": {"intervall": "1MiB"}}))
    client.register_plugin(hprof_dask.HprofPlugin({"output_dir": "elsewhere"}))
    client.gather(client.map(tasks.hoard, range(20)) + client.map(tasks.churn, range(20)))

    report = hprof_dask.report(client)

    assert report["verdict"].startswith("No worker died. Task hoard ")
    assert report["tasks"][0]["live_bytes"] == pytest.approx(80 << 20, rel=0.05)
    assert sum(task["live_bytes"] for task in report["tasks"][1:]) < 8 << 20
    assert all("/elsewhere/" in life["folder"] for life in report["workers"])
    client.unregister_worker_plugin("hprof")
    assert set(client.run(lambda: hprof.current() is None).values()) == {True}
    assert client.submit(tasks.churn, -1).result() == 30 << 20
