"""What hooking malloc costs a program that calls it all the time, and how true stack samples are."""

from functools import partial

from benchmarks.harness import PYTHON, WORKLOADS, Figure, interleave, ratio, run


def printed(workload: str, argument: object) -> float:
    return float(run([PYTHON, WORKLOADS / workload, argument]).stdout)


def measure(quick: bool) -> list[Figure]:
    contenders = {mode: partial(printed, "native_heavy.py", mode) for mode in ("native", "python")}
    seconds = interleave(contenders, 5 if quick else 25)
    share = printed("split.py", 10 if quick else 30)
    return [
        Figure("native sampling on SQLite, against sampling without it", ratio(*seconds.values())),
        Figure("stack samples of a 70/30 split, error", abs(share - 70), "points", 5, f"{share:.1f}%"),
    ]
