"""What every benchmark shares: child processes, interleaving, and figures with their targets."""

import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

WORKLOADS = Path(__file__).parent / "workloads"
PYTHON = sys.executable

_Result = TypeVar("_Result")


class Figure(NamedTuple):
    """One measured value, which must not be above `target`. A peer's figure has no target."""

    name: str
    value: float
    unit: str = "x"
    target: float | None = None
    note: str = ""

    @property
    def missed(self) -> bool:
        return self.target is not None and not self.value <= self.target


class Run(NamedTuple):
    """A finished process. CPU time includes the children it waited for; peak RSS is the largest one's."""

    stdout: str
    stderr: str
    wall_seconds: float
    cpu_seconds: float
    peak_rss_bytes: int
    peak_anonymous_bytes: int  # 0 unless it was watched


def environment(more: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's, with none of its hprof settings."""
    kept = {name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("HPROF")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | dict(more or {})


def run(
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
    watches_memory: bool = False,
) -> Run:
    """Run in `cwd`, else in a fresh folder."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), cwd=cwd or folder, env=environment(env), stdout=out, stderr=err
        )
        anonymous = _peak_anonymous_bytes(child.pid) if watches_memory else 0
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read().decode(errors="replace"), err.read().decode(errors="replace")
    if child.returncode:
        raise RuntimeError(f"{child.args!r} exited with {child.returncode}:\n{stderr[-2000:]}")
    return Run(stdout, stderr, wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, anonymous)


def _peak_anonymous_bytes(pid: int) -> int:
    """The kernel keeps no peak of this, so it is read every 10 ms until the process has ended."""
    most = 0
    while found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
        most = max(most, int(found[1]) * 1024)
        time.sleep(0.01)
    return most


def interleave(contenders: Mapping[str, Callable[[], _Result]], rounds: int) -> dict[str, list[_Result]]:
    """Run each contender once a round, starting with the next one each time, so that drift hits all alike."""
    names = list(contenders)
    results: dict[str, list[_Result]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(contenders[name]())
    return results


def ratio(values: Sequence[float], baseline: Sequence[float]) -> float:
    """The median of the ratios within each round."""
    return statistics.median(value / base for value, base in zip(values, baseline, strict=True))


def installed(module: str) -> bool:
    """Whether a peer is there to be measured. Says so if it is not."""
    found = importlib.util.find_spec(module) is not None
    if not found:
        print(f"{module} is not installed, so it is left out", file=sys.stderr)
    return found
