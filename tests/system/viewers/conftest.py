import shutil
import sys
from pathlib import Path

import pytest

import hprof
import running
from hprof.cli import main
from sample_heap import MAIN, START_NS, sample_heap

PROGRAMS = Path(__file__).parent / "programs"
CACHE = Path(__file__).parents[3] / ".ci" / "cache"
GIB = 1 << 30


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The folder in which programs/service.py ran."""
    folder = tmp_path_factory.mktemp("recorded")
    running.run([sys.executable, shutil.copy(PROGRAMS / "service.py", folder)], folder)
    return folder


@pytest.fixture(scope="session")
def real(recorded):
    return hprof.load(recorded / "after.hpdump")


@pytest.fixture(scope="session")
def huge(tmp_path_factory):
    """A handmade dump, with one object of 9 GiB and every other figure past 4 GiB too."""
    heap = sample_heap(rss_bytes=10 * GIB)
    tensor = heap.edge(
        heap.root(heap.add("Model", 48, module="net")), heap.add("Tensor", 9 * GIB + 5, module="net")
    )
    stack = heap.stack(("zeros", "/srv/nét.py", 12), MAIN)
    heap.sample(stack, 9 * GIB + 5, tensor, address=tensor)
    heap.site(stack, 9 * GIB + 5)
    heap.row("timeline", time_ns=START_NS + 9 * 10**9, rss_bytes=10 * GIB, live_bytes=9 * GIB + 5)
    return hprof.load(heap.write(tmp_path_factory.mktemp("huge") / "huge.hpdump"))


@pytest.fixture(params=["real", "huge"])
def dump(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def export(tmp_path):
    def write(dump, name, *flags):
        assert main(["export", dump.path, "-o", str(tmp_path / name), *flags]) == 0
        return tmp_path / name

    return write


@pytest.fixture
def viewer(tmp_path):
    """Runs `go`, `flamegraph` or a file of programs/, and gives its output."""
    assert (CACHE / "viewers").is_dir(), "run tests/system/viewers/setup.sh first"
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(CACHE / "viewers" / "node_modules")
    installed = {"go": [CACHE / "go/bin/go"], "flamegraph": ["perl", CACHE / "viewers" / "flamegraph.pl"]}
    launchers = {".mjs": ["node"], ".java": ["java", "-cp", CACHE / "viewers" / "visualvm-heap.jar"]}
    env = {
        "CHROMIUM": shutil.which("chromium"),
        "CGO_ENABLED": 0,
        "GOCACHE": CACHE / "go-build",
        "GOTOOLCHAIN": "local",
    }

    def run(program, *arguments):
        start = installed.get(program) or [*launchers[Path(program).suffix], program]
        return running.run([*start, *arguments], tmp_path, env=env).stdout

    return run
