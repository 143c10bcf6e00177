"""Sidecars, swap and throttling, under a real kernel."""

import functools
import sys
from pathlib import Path

import pytest

from cage.guest import in_guest
from running import report
from running_out import MIB, facts, oom_dumps

HERE = Path(__file__).parent

pytestmark = pytest.mark.timeout(1600)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """Gives the folder of one of deployments.sh's scenarios. Those of a cgroup version run in one guest."""

    @functools.cache
    def boot(cgroup):
        folder = tmp_path_factory.mktemp(cgroup)
        in_guest(folder, cgroup, "sh", HERE / "deployments.sh", sys.executable, cgroup, status=0, swap="200M")
        return folder

    return lambda cgroup, scenario: boot(cgroup) / scenario


@pytest.mark.parametrize(
    ("cgroup", "scenario", "status", "limit", "share"),
    [
        ("v2", "sidecar", 137, 100, 0.9),
        ("v1", "hidden_sidecar", 137, 100, 0.75),
        ("v2", "throttled", 0, 100, 0.9),
        ("v2", "swap_runs_out", 137, 120, 0.9),
        ("v1", "swap_runs_out", 137, 120, 0.9),
    ],
)
def test_a_dump_comes_shortly_before_the_end(deployed, cgroup, scenario, status, limit, share):
    folder = deployed(cgroup, scenario)
    assert int((folder / "status").read_text()) == status
    assert {dump["limit_bytes"] for dump in facts(folder)} == {limit * MIB}
    assert any(dump["used_bytes"] / MIB == pytest.approx(share * limit, abs=4) for dump in facts(folder))
    found = report(folder)
    assert found["complete"] and "HOARD" in " ".join(found["suspects"][0]["path"])


def test_a_program_that_fits_with_its_swap_is_left_alone(deployed):
    folder = deployed("v2", "swap_suffices")
    assert (folder / "status").read_text() == "0\n" and oom_dumps(folder) == []
