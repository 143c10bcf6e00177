"""A leak in a real gunicorn: its metrics, the alerts that promtool makes of them, and /debug/pprof/allocs."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import hprof
import hprof_prometheus
from hprof_prometheus.leaks import Leaks, Pace
from hprof_prometheus.metrics import Workers
from hprof_prometheus.totals import Totals
from serving import CACHE, MIB, free_port, get, listening_addresses, metric, pprof, running, wait_until

RULES = Path(hprof_prometheus.__file__).with_name("alerts.yml")
# Each worker makes its own requests, so that both leak, and evenly, until there is a file named "fixed".
APP = """
import json, os, threading, time, hprof
HOARD, BODY = [], json.dumps("x" * 12_000)
def quote():
    HOARD.append(json.loads(BODY))
def requests():
    while not os.path.exists("fixed"):
        with hprof.label(endpoint="POST /quote"):
            quote()
        time.sleep(0.005)
threading.Thread(target=requests, daemon=True).start()
def app(environ, start_response):
    pass
"""
LEAK = {"function": "quote", "line": "5", "during": "POST /quote"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("leak"), free_port()
    (folder / "app.py").write_text(APP)
    command = [sys.executable, "-m", "gunicorn", "-w2", "-b127.0.0.1:0", "app:app"]
    settings = {
        "HPROF_LEAKS_WINDOW": "200ms",
        "HPROF_SAMPLING_INTERVAL": "64KiB",
        "HPROF_OOM_LIMIT": "512MiB",
    }

    def of_both(name):
        return samples if len(samples := metric(port, name)) == 2 else None

    with running(command, folder, port, **settings):
        rates = wait_until(lambda: of_both("hprof_leak_bytes_per_second"))
        times = wait_until(lambda: of_both("hprof_leak_seconds_to_limit"))
        (folder / "fixed").touch()
        yield SimpleNamespace(port=port, rates=rates, times=times)


def test_each_workers_leak_is_at_the_users_line_and_goes_when_it_stops(service):
    for samples in (service.rates, service.times):
        assert all(sample.labels.items() > LEAK.items() and sample.value > 0 for sample in samples)
        assert len({sample.labels["worker"] for sample in samples}) == 2
    lines = metric(service.port, "hprof_line_live_bytes")
    assert sum(line.labels["function"] == "quote" for line in lines) == 2
    assert not any(line.labels["function"].endswith("raw_decode") for line in lines)
    wait_until(lambda: not metric(service.port, "hprof_leak_bytes_per_second"))
    assert not metric(service.port, "hprof_leak_seconds_to_limit")


def test_promtool_passes_the_rules_and_they_fire_and_clear(service, tmp_path):
    def series(sample, values):
        labels = ",".join(f"{key}={json.dumps(value)}" for key, value in sample.labels.items())
        return {"series": f'{sample.name}{{instance="shop",{labels}}}', "values": values}

    labels = LEAK | {"file": service.rates[0].labels["file"], "instance": "shop"}
    where = f"at {labels['file']}:5 in quote during POST /quote"
    descriptions = re.findall("description: (.*)", RULES.read_text())
    alerts = {
        "HprofMemoryLeak": ("warning", f"shop leaks 1.875MiB a minute {where}", descriptions[0]),
        "HprofLeakNearLimit": (
            "critical",
            f"shop will reach its memory limit in 30m 0s: it leaks {where}",
            descriptions[1],
        ),
    }

    def expected(name, minute, fires):
        severity, summary, description = alerts[name]
        alert = {
            "exp_labels": labels | {"severity": severity},
            "exp_annotations": {"summary": summary, "description": description},
        }
        return {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": [alert] * fires}

    test = {
        "interval": "1m",
        "input_series": [
            *(series(sample, "16384x20 stale") for sample in service.rates),
            series(service.times[0], "7200x10 1800x9 stale"),
            series(service.times[1], "9000x20 stale"),
        ],
        "alert_rule_test": [
            *(expected("HprofMemoryLeak", minute, minute == 10) for minute in (4, 10, 22)),
            *(expected("HprofLeakNearLimit", minute, minute == 15) for minute in (10, 15, 22)),
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool = CACHE / "promtool/usr/bin/promtool"
    subprocess.run([promtool, "check", "rules", RULES], check=True)
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yml"], check=True)


def test_allocs_has_lasting_addresses_and_totals_that_outlive_a_worker(service, tmp_path):
    def scrape():
        """Alloy knows a stack by the addresses of its locations, and subtracts its last totals."""
        (tmp_path / "allocs").write_bytes(get(service.port, "/debug/pprof/allocs"))
        raw = pprof(tmp_path, "-raw", tmp_path / "allocs")
        assert "alloc_objects/count alloc_space/bytes[dflt] inuse_objects/count inuse_space/bytes" in raw
        places = re.findall(r"^ *\d+: (0x\w+) M=1 (.*)", raw, re.MULTILINE)
        assert len(dict(places)) == len(places) > 10
        top = pprof(tmp_path, "-top", "-cum", "-unit=B", "-nodefraction=0", tmp_path / "allocs")
        return {place: address for address, place in places}, int(re.search(r"(\d+)B +\S+%  quote", top)[1])

    addresses, total = scrape()
    pids = {sample.labels["worker"]: int(sample.value) for sample in metric(service.port, "hprof_pid")}
    leakers = [pids[sample.labels["worker"]] for sample in service.rates]
    # The totals are with the process that listens.
    address = f"0100007F:{service.port:04X}"
    victim = wait_until(lambda: next(pid for pid in leakers if address not in listening_addresses(pid)))
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: victim not in [sample.value for sample in metric(service.port, "hprof_pid")])
    later_addresses, later_total = scrape()
    assert later_addresses.items() >= addresses.items() and later_total >= total > 0


def test_totals_count_nothing_twice():
    def answer(pid, amount, parent=None):
        frames, site = [("f", "a.py", 1, False)], [[0], False, 1, 0, 1, 1, amount, 1, "python"]
        return {"pid": pid, "forked_from": parent, "frames": frames, "sites": [site]}

    def total(*answers):
        return sum(site.allocated_bytes for site in totals.sites(dict(enumerate(answers))))

    totals, master = Totals(), answer(1, 100)
    assert total(master, answer(2, 110, 1)) == 110
    assert total(master, None) == 110  # late
    assert total(master, answer(2, 130, 1)) == 130
    assert total(master, answer(3, 105, 1)) == 135  # replaced


def test_the_rate_follows_the_leak_as_it_quickens_stops_is_freed_and_returns():
    live, rates = 20 * MIB, []
    pace = Pace(0, live, MIB / 60, 600)
    for minute, step in enumerate([1] * 20 + [3] * 20 + [-1, 1] * 10 + [-100] + [2] * 20, 1):
        live += step * MIB
        pace.note(minute * 60, live)
        rates.append(pace.rate(MIB // 2) * 60 / MIB)
    assert [rates[minute - 1] for minute in (1, 20, 40, 60, 81)] == pytest.approx([1, 1, 3, 0, 2], rel=0.1)
    assert 0 < rates[45] < 2


def test_a_leak_over_many_lines_is_followed_whole_and_few_leaks_are_followed(monkeypatch):
    def stack(line, function="view"):
        return (hprof.Frame(function, "a.py", line),)

    def sites():
        return [
            SimpleNamespace(stack=stack(line), live_bytes=clock[0] * MIB, live_count=9999)
            for line in range(8)
        ]

    clock, timers = [10], []
    samples = [SimpleNamespace(stack=stack(line), size=10 * MIB, weight=1) for line in range(8)]
    profiler = SimpleNamespace(
        sampler=SimpleNamespace(interval=1024, sites=sites, samples=lambda **conditions: samples),
        leaks=SimpleNamespace(own_frames=tuple),
        config={"leaks.window": 1},
        every=lambda seconds, callback: timers.append(callback) or int,
    )
    monkeypatch.setattr(
        "hprof_prometheus.leaks.time", SimpleNamespace(monotonic=lambda: clock[0], time_ns=int)
    )
    leaks = Leaks(profiler)
    leaks.follow(hprof.LeakEvent(8 * MIB, None, stack(3), {}, None))
    for clock[0] in range(11, 40):
        timers[-1]()
    assert leaks.rates() == [(("view", "a.py", 3, ""), 8 * MIB)]
    for line in range(100):
        leaks.follow(hprof.LeakEvent(MIB, None, stack(line, "other"), {}, None))
    assert len(leaks.rates()) == 10


@pytest.mark.parametrize(("kind", "seconds"), [("cgroup", [200, 200]), ("config", [600, 300])])
def test_workers_fill_a_container_together(kind, seconds):
    class Figures(dict):
        def __missing__(self, key):
            return 0

    shared = {"limit_kind": kind, "limit_bytes": 1000, "used_bytes": 400, "lines": [], "counters": {}}
    answers = {rate: Figures(shared, leaks=[[["f", "a.py", 1, ""], rate]]) for rate in (1, 2)}
    [times] = (each for each in Workers(answers).collect() if each.name == "hprof_leak_seconds_to_limit")
    assert [sample.value for sample in times.samples] == seconds
