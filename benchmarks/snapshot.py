"""What a snapshot costs in time, memory and disk. CPU and memory include the forked child."""

import json
import statistics
from functools import partial
from typing import Any

from benchmarks import first_release
from benchmarks.harness import PYTHON, WORKLOADS, Figure, installed, interleave, ratio, run

_MIB = 1 << 20


def _cost(*arguments: object, python: str = PYTHON) -> Any:
    return json.loads(run([python, WORKLOADS / "snapshot_cost.py", *arguments]).stdout)


def _figures(millions: int, rounds: int, with_guppy: bool) -> list[Figure]:
    objects, name = millions * 10**6, f"Snapshot of {millions}M objects"
    times, memory = _cost("time", objects, rounds), _cost("memory", objects)
    seconds = statistics.median(times["snapshot"])
    against_collect = ratio(times["snapshot"], times["collect"])
    figures = [
        Figure(f"{name}: CPU against gc.collect()", against_collect, target=1, note=f"{seconds:.2f} s")
    ]
    if with_guppy:
        guppy = _cost("guppy", objects)["guppy"]
        note = f"guppy3 takes {guppy:.1f} s"
        figures.append(Figure(f"{name}: CPU against guppy3", seconds / guppy, target=0.1, note=note))
    allowed = round(0.03 * memory["heap"] / _MIB + 4, 1)
    note = f"the heap takes {memory['heap'] / _MIB:.0f} MiB"
    return [
        *figures,
        Figure(f"{name}: extra memory", memory["extra"] / _MIB, "MiB", allowed, note),
        Figure(f"{name}: file size for each object", memory["file"] / memory["objects"], "B", 24),
    ]


def _against_first_release(millions: int, rounds: int, has_targets: bool) -> list[Figure]:
    """Each time is that of the first snapshot of a new process, which is being profiled."""
    objects, pythons = millions * 10**6, {"now": PYTHON, "then": first_release.python()}
    name, then = f"Snapshot of {millions}M objects", f"against commit {first_release.COMMIT}"
    times = interleave(
        {key: partial(_cost, "wall", objects, python=each) for key, each in pythons.items()}, rounds
    )
    extra = [_cost("memory", objects, python=each)["extra"] / _MIB for each in pythons.values()]
    seconds = "{:.2f} s against {:.2f} s".format(*map(statistics.median, times.values()))
    return [
        Figure(
            f"{name}: wall time {then}", ratio(*times.values()), "x", 0.5 if has_targets else None, seconds
        ),
        Figure(
            f"{name}: extra memory {then}",
            extra[0] / extra[1],
            target=1 if has_targets else None,
            note="{:.1f} MiB against {:.1f} MiB".format(*extra),
        ),
    ]


def _with_tensors(each: int, rounds: int) -> list[Figure]:
    """The pass adds up every tensor in one thread, which is as fast as memory can be read."""
    times, bare = (
        json.loads(run([PYTHON, WORKLOADS / "tensor_cost.py", total, each, rounds]).stdout)
        for total in (2 << 30, each)
    )
    seconds, one_pass, of_torch = map(statistics.median, (times["snapshot"], times["pass"], bare["snapshot"]))
    name = f"Snapshot of 2 GiB in tensors of {each >> 10:,} KiB"
    return [
        Figure(f"{name}: CPU against one pass", seconds / one_pass, target=1, note=f"{seconds:.2f} s"),
        Figure(
            f"{name}: what the tensors add, against one pass",
            (seconds - of_torch) / one_pass,
            note=f"the pass takes {one_pass:.2f} s, and a snapshot with one tensor {of_torch:.2f} s",
        ),
    ]


def measure(quick: bool) -> list[Figure]:
    with_guppy, rounds = installed("guppy"), 3 if quick else 7
    figures = _figures(2, rounds, with_guppy)
    if installed("torch"):
        figures += _with_tensors(4 * _MIB, rounds) + _with_tensors(32 << 10, rounds)
    if quick:
        return figures + _against_first_release(2, rounds, has_targets=False)
    return figures + _figures(20, 3, with_guppy) + _against_first_release(20, 9, has_targets=True)
