"""What the threads ran, by the stack samples, and how much the process grew meanwhile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.allocations.profile import Profile
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.schema import THREAD_STATES

_WAITING = THREAD_STATES.index("waiting")


class Activity(NamedTuple):
    """The samples of one stack in one state. `grown_bytes` is their share of the rises in RSS."""

    stack: int
    state: str
    samples: int
    grown_bytes: int


def activities(contents: Contents, profile: Profile) -> list[Activity]:
    """The most growth first, then the most samples. `profile` may be filtered."""
    samples, everything = contents.table("samples"), Profile(contents).sample_rows(kind="stack")
    everything = everything[samples["state"][everything] < len(THREAD_STATES)]
    grown = _grown_bytes(contents, everything)
    shown = np.isin(everything, profile.sample_rows(kind="stack"))
    rows = everything[shown]
    keys = np.stack([samples["stack"][rows], samples["state"][rows]], 1)
    groups, group_of, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    sums = np.bincount(group_of.ravel(), grown[shown], len(groups))
    found = [
        Activity(stack, THREAD_STATES[state], count, round(total))
        for (stack, state), count, total in zip(groups.tolist(), counts.tolist(), sums.tolist(), strict=True)
    ]
    return sorted(found, key=lambda each: (-each.grown_bytes, -each.samples))


def _grown_bytes(contents: Contents, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each rise between two points of the timeline is shared evenly by the samples that ran between them."""
    samples, timeline, process = (
        contents.table("samples"),
        contents.table("timeline"),
        contents.record("process"),
    )
    times = np.append(timeline["time_ns"], process.get("time_ns", 0))
    rss = np.append(timeline["rss_bytes"], process.get("rss_bytes", 0))
    order = np.argsort(times, kind="stable")
    order = order[rss[order] > 0]
    rises = np.concatenate([[0], np.diff(rss[order]).clip(0), [0]])
    period = times[order].searchsorted(samples["time_ns"][rows])
    runs = samples["state"][rows] != _WAITING
    running = np.bincount(period[runs], minlength=len(rises))
    return np.where(runs, rises[period] / running[period].clip(1), 0.0)
