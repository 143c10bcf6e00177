import json
import subprocess
import sys

import hprof
from hprof_semispace import NULL, Semispace

pytest_plugins = ["hprof.testing"]


def test_objects_and_cycles_survive_collections():
    vm = Semispace("plain", 4096)
    vm.roots["ring"] = vm.new("Node", next=NULL)
    vm.set(vm.roots["ring"], "next", vm.new("Node", next=vm.roots["ring"]))
    for _ in range(1000):
        vm.new("Litter", 100)
    first = vm.roots["ring"]
    assert vm.get(first, "next") != first == vm.get(vm.get(first, "next"), "next")
    vm.close()


def test_ids_survive_moves(hprof_tester, tmp_path):
    tracker = hprof_tester.start(settings={"tracking.enabled": True}).tracker
    vm = Semispace("moving", 1 << 16)
    for number in range(10):
        vm.new("Litter", 64)
        vm.roots[f"kept{number}"] = vm.new("Kept", 32)

    def ids(name):
        hprof.snapshot(tmp_path / name)
        return {sample.address: sample.id for sample in hprof.load(tmp_path / name).samples(heap="moving")}

    before, old_roots = ids("before.hpdump"), dict(vm.roots)
    vm.collect()
    after = ids("after.hpdump")
    assert tracker.running and len(before) == 20
    assert set(old_roots.values()).isdisjoint(vm.roots.values())
    assert after == {vm.roots[name]: before[address] for name, address in old_roots.items()}
    vm.close()


def test_the_report_names_the_leak_that_fills_the_heap(tmp_path):
    command = [sys.executable, "-m", "hprof"]
    done = subprocess.run(
        [*command, "run", "-m", "hprof_semispace"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and "ran out of memory in its heap vm" in done.stderr
    report = json.loads(subprocess.check_output([*command, "report", "hprof-dumps", "--json"], cwd=tmp_path))
    suspect = report["suspects"][0]
    assert "history" in suspect["path"][0] and 23 << 20 < suspect["retained_bytes"] <= 24 << 20
    assert [frame["function"] for frame in suspect["sites"][0]["stack"][:2]] == ["Semispace.new", "_remember"]
    assert report["failed_request"]["stack"][0]["function"] == "Semispace.new"
