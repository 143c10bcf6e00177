"""What profiling costs a program, in time and in instructions, beside the first release and its peers."""

from statistics import geometric_mean

from benchmarks import first_release
from benchmarks.harness import PYTHON, Figure, installed
from benchmarks.overhead import fresh, warm
from benchmarks.overhead.fresh import Contender
from benchmarks.overhead.warm import STACKS, TRACKING, Times, instructions, summary

_REAL_PROGRAMS = {"service": "flask", "linter": "pyflakes", "frames": "pandas"}
_ON = {"HPROF": "1"}
_TRACKING = {**_ON, "HPROF_TRACKING_ENABLED": "true"}
_THEN = f"commit {first_release.COMMIT}"


def _against_release(name: str, ratios: dict[str, dict[str, float]]) -> Figure:
    now, then = (geometric_mean(ratios[each].values()) for each in ("hprof", _THEN))
    return Figure(f"{name}, against {_THEN}", now / then)


def _fresh(quick: bool) -> list[Figure]:
    jobs = [*warm.JOBS, *(job for job, module in _REAL_PROGRAMS.items() if installed(module))]
    none, figures = Contender(PYTHON, {}), []
    sampling = {"none": none, "control": none, "hprof": Contender(PYTHON, _ON)}
    sampling[_THEN] = Contender(first_release.python(), _ON)
    for name, share_a_core, rounds in (("fresh, CPU time", True, 6), ("fresh, wall time", False, 12)):
        ratios = fresh.ratios(sampling, jobs, 1, 2 if quick else rounds, share_a_core)
        job, worst = max(ratios["hprof"].items(), key=lambda item: item[1])
        figures += [
            summary(f"{name}, sampling", ratios["hprof"], 1.015),
            Figure(f"{name}, slowest job", worst, "x", 1.04, job),
            *(summary(f"{name}, {other}", ratios[other], None) for other in ("control", _THEN)),
            _against_release(f"{name}, sampling", ratios),
        ]
    tracking = {"none": none, "hprof": Contender(PYTHON, _TRACKING)}
    tracking[_THEN] = Contender(first_release.python(), _TRACKING)
    ratios = fresh.ratios(tracking, jobs, 0.5, 1 if quick else 3, share_a_core=True)
    name = "fresh, CPU time, tracking"
    return [*figures, summary(name, ratios["hprof"], 1.6), _against_release(name, ratios)]


def _warm(quick: bool) -> list[Figure]:
    live = 2_000_000 if quick else 20_000_000
    crowded = f"warm, sampling with {live // 10**6}M objects live"
    light = Times(["hprof", STACKS, warm.CONTROL], rounds=3, processes=3 if quick else 10)
    figures = [*light.of_sampling("warm, sampling"), light.figure("warm, control", warm.CONTROL)]
    figures += instructions("warm, sampling", 0, 1.008)
    figures += instructions(f"warm, {_THEN}", 0, None, first_release.python())
    figures += Times(["hprof"], rounds=3, processes=2 if quick else 10, live=live).of_sampling(crowded)
    figures += instructions(crowded, live, 1.02)
    figures.append(
        light.figure("warm, stack samples at 100 Hz, against sampling alone", STACKS, 1.02, base="hprof")
    )

    has_memray = installed("memray")
    peers = ["mprofile"] * installed("mprofile") + ["memray"] * has_memray
    heavy = Times([TRACKING, *peers], rounds=2, processes=1 if quick else 8)
    figures.append(heavy.figure("warm, tracking", TRACKING, 1.6))
    figures += [heavy.figure(f"warm, {peer}", peer) for peer in peers]
    slow_peers = ["memray with Python allocators"] * has_memray + ["tracemalloc"]
    slow = Times(slow_peers, rounds=1)
    return figures + [slow.figure(f"warm, {peer}", peer) for peer in slow_peers]


def measure(quick: bool) -> list[Figure]:
    return _fresh(quick) + _warm(quick)
