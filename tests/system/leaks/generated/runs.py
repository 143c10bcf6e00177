"""Runs generated services under hprof, and says how often the report is right.

Usage: python runs.py FIRST_SEED LAST_SEED [--keep FOLDER]

Each seed makes a service that leaks, and the same service with the leak fixed. The leak must be the first
suspect, and growing, in 95% of the runs. At most 1% of the fixed services may have a growing suspect.
The leak's storing line may be unknown, but never wrong.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import hprof

KIB, MIB = 1 << 10, 1 << 20
KINDS = (
    *("list", "dict", "listeners", "some_requests", "sessions"),
    *("buffer", "malloc", "reference", "late", "bursts"),
)
BASELINES = ("none", "table", "cache", "sawtooth", "idle")
CACHES = ("lru_cache", "deque", "few_keys", "oldest_out", "any_out")
STORED_BY = {
    **dict.fromkeys(("list", "late", "bursts"), "KEPT.append(payload(size))"),
    "dict": 'KEPT[n] = [{"id": n, "text": "t" * (1000 + i)} for i in range(size // 1500 + 1)]',
    "listeners": "KEPT.append(Session(size).close)",
    "some_requests": "KEPT[n] = body",
    "sessions": "history.append(payload(size))",
}
LEAST_FOUND, MOST_ACCUSED = 0.95, 0.01

_INTERPRETER_BYTES = 8 * MIB
_REQUESTS = 240
_AT_ONCE = 6  # a service sleeps most of the time


class Plan(NamedTuple):
    seed: int
    leaks: bool
    kind: str
    baseline: str
    baseline_bytes: int
    leak_bytes: int
    interval: int
    requests: int
    request_bytes: int  # of temporaries
    seconds: float
    idle_seconds: float
    first_leak: int  # the request at which the leak begins
    burst: int  # it leaks once in so many requests
    cache: str
    entries: int
    tooth: int  # the sawtooth's batch is dropped after so many requests


def plan_of(seed: int, leaks: bool) -> Plan:
    """Any 50 seeds in a row have each kind with each baseline, and any 10 have each kind."""
    draw = random.Random(seed)
    kind, baseline = KINDS[seed % len(KINDS)], BASELINES[(seed + seed // len(KINDS)) % len(BASELINES)]
    baseline_bytes = {"none": 0, "table": 300}.get(baseline, draw.randint(16, 64)) * MIB
    share = 0.01 * 50 ** draw.random()
    leak_bytes = max(int((baseline_bytes + _INTERPRETER_BYTES) * share / (1 - share)), 400 * KIB)
    seconds = draw.uniform(1, 2)
    return Plan(
        seed=seed,
        leaks=leaks,
        kind=kind,
        baseline=baseline,
        baseline_bytes=baseline_bytes,
        leak_bytes=leak_bytes,
        interval=min(512 * KIB, leak_bytes // 24),  # the default, if that gives 16 samples or more
        requests=_REQUESTS,
        request_bytes=draw.choice((KIB, 16 * KIB, 256 * KIB)),
        seconds=seconds,
        idle_seconds=seconds * draw.uniform(0.5, 2) if baseline == "idle" else 0,
        first_leak=draw.randint(_REQUESTS // 4, _REQUESTS // 2) if kind == "late" else 0,
        burst=draw.choice((10, 20)) if kind == "bursts" else 1,
        cache=draw.choice(CACHES),
        entries=int(2 * _REQUESTS * draw.uniform(0.1, 0.5)),
        tooth=int(_REQUESTS / draw.uniform(2.5, 8)),
    )


def suspects_of(plan: Plan, folder: Path) -> list[dict]:
    """A run whose files are in `folder` already is not repeated."""
    files = folder / f"{plan.seed}-{'leaking' if plan.leaks else 'fixed'}"
    if not files.exists():
        settings = {"OUTPUT_DIR": files, "DUMP_AT_EXIT": "true", "SAMPLING_INTERVAL": plan.interval}
        variables = os.environ | {"HPROF": "1"} | {f"HPROF_{key}": str(settings[key]) for key in settings}
        command = [sys.executable, Path(__file__).with_name("service.py"), json.dumps(plan._asdict())]
        subprocess.run(command, env=variables, check=True, capture_output=True, timeout=300)
    return hprof.load(files).report()["suspects"]


def fault_of(plan: Plan, suspects: list[dict]) -> str | None:
    """What is wrong with the report."""
    growing = [each for each in suspects if each["growth"] and each["growth"]["growing"]]
    if not plan.leaks:
        return f"growing: {growing[0]['summary']}" if growing else None
    if not suspects:
        return "no suspect"
    if not _is_the_leak(suspects[0]):
        return f"first: {suspects[0]['summary']}"
    return None if suspects[0] in growing else f"not growing: {suspects[0]['summary']}"


def _is_the_leak(suspect: dict) -> bool:
    if suspect["kind"] == "retained":
        return any(step.startswith("KEPT ") for step in suspect["path"][1:2])
    return any(frame["function"] == "remember" for site in suspect["sites"][:1] for frame in site["stack"])


def storing_line_of(suspects: list[dict]) -> str | None:
    leak = next(filter(_is_the_leak, suspects), None)
    return leak and leak["stored_at"] and leak["stored_at"]["source"]


def run_all(seeds: range, folder: Path) -> dict[Plan, list[dict]]:
    plans = [plan_of(*each) for each in product(seeds, (True, False))]
    with ProcessPoolExecutor(_AT_ONCE) as pool:
        return dict(zip(plans, pool.map(suspects_of, plans, [folder] * len(plans)), strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("last_seed", type=int)
    parser.add_argument("--keep", type=Path, help="keep the runs' files here, and reuse those that are here")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.last_seed + 1)
    with tempfile.TemporaryDirectory() as folder:
        runs = run_all(seeds, args.keep or Path(folder))
    faults = {plan: fault for plan, suspects in runs.items() if (fault := fault_of(plan, suspects))}
    for plan, fault in faults.items():
        baseline = plan.cache if plan.baseline == "cache" else plan.baseline
        print(f"{plan.seed} {plan.kind}{'' if plan.leaks else ' (fixed)'} beside {baseline}: {fault}")
    found = len(seeds) - sum(plan.leaks for plan in faults)
    accused = sum(not plan.leaks for plan in faults)
    print(f"The leak is first and growing in {found} of {len(seeds)} runs.")
    print(f"Something is growing in {accused} of {len(seeds)} healthy runs.")
    lines = [(storing_line_of(runs[plan]), STORED_BY.get(plan.kind)) for plan in runs if plan.leaks]
    right = sum(named == true for named, true in lines if true)
    wrong = sum(named != true for named, true in lines if named)
    containers = sum(bool(true) for _, true in lines)
    print(f"Storing lines: {right} right and {wrong} wrong, for {containers} containers.")
    is_good = found >= LEAST_FOUND * len(seeds) and accused <= MOST_ACCUSED * len(seeds) and not wrong
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
