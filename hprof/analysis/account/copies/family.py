"""A process and the workers that it forked, and how much memory such processes take together."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hprof.analysis.account.copies import thresholds
from hprof.analysis.account.processes import Process
from hprof.dumpfile.facts import bytes_in_use

_SHARED_LIMITS = ("cgroup", "machine")


class Family(NamedTuple):
    """`workers` copied much, and were alive at one time. The one that copied most is first."""

    parent: Process | None  # None if it left no file
    workers: list[Process]

    @property
    def members(self) -> list[Process]:
        return [*filter(None, [self.parent]), *self.workers]

    @property
    def copied_bytes(self) -> int:
        return sum(map(_copied, self.workers))

    @property
    def _used_bytes(self) -> int:
        """Of a container or a machine that ran short, or 0. Copies count against no process's own limit."""
        short = (each.last.facts for each in self.members if each.ending.is_short_of_memory)
        return max(
            (bytes_in_use(each) for each in short if each.get("limit_kind") in _SHARED_LIMITS), default=0
        )

    @property
    def unseen_bytes(self) -> int:
        """What was used beyond the members' last figures, if that is much and the workers mostly copied.

        Workers that fill the memory fast may be killed before most of them have a file.
        """
        unseen = self._used_bytes - total_bytes(self.members)
        is_mostly_copies = (
            self.copied_bytes >= sum(map(_private, self.workers)) * thresholds.MOSTLY_COPIES_SHARE
        )
        return unseen if is_mostly_copies and unseen > self._used_bytes * thresholds.MUCH_OF_USED > 0 else 0

    @property
    def has_filled_memory(self) -> bool:
        return self.copied_bytes + self.unseen_bytes >= self._used_bytes * thresholds.MUCH_OF_USED > 0

    @property
    def first_fork_ns(self) -> int:
        return min(map(_start_ns, self.workers)) + thresholds.TICK_NS

    @property
    def last_fork_ns(self) -> int:
        return max(map(_start_ns, self.workers)) + thresholds.TICK_NS


def copying_family(processes: Sequence[Process], leader: Process) -> Family | None:
    """Of the families whose workers copied much, the one that `leader` is in, or else the largest."""
    by_pid = {each.pid: each for each in processes}
    workers = [each for each in processes if _has_copied_much(each)]
    if leader.ending.is_short_of_memory:
        since = leader.last.time_ns - thresholds.SAME_SHORTAGE_NS
        workers = [each for each in workers if each.last.time_ns >= since]
    families = [
        Family(by_pid.get(pid), sorted(_most_at_once(siblings, _copied), key=_copied, reverse=True))
        for pid, siblings in _by_parent(workers).items()
    ]
    large = (each for each in families if _is_large(each) and not _is_sole_heir(each))
    return max(large, key=lambda each: (is_in(leader, each), each.copied_bytes), default=None)


def is_in(process: Process, family: Family) -> bool:
    """A sibling that copied little is, too."""
    parent_pid = family.workers[0].facts.get("parent_pid")
    if process.facts.get("run") != family.workers[0].facts.get("run"):
        return False
    return process.pid == parent_pid or (process.is_forked and process.facts.get("parent_pid") == parent_pid)


def total_bytes(processes: Sequence[Process]) -> int:
    """Their resident memory, with shared pages counted once, and the forked workers that were most at once.

    Each is measured at its own end, so the kernel's shares (PSS) of that moment would not add up.
    """
    forked = [each for each in processes if each.is_forked]
    total = sum(map(_private, _most_at_once(forked, _private)))
    total += sum(_private(each) for each in processes if not each.is_forked)
    # What workers share is their parent's, unless that has let go of it or left no file.
    held = {each.pid: each.rss_bytes - each.sharing.file_bytes for each in processes}
    for pid, siblings in _by_parent(forked).items():
        total += max(max(each.sharing.inherited_bytes for each in siblings) - held.get(pid, 0), 0)
    return total + max((each.sharing.file_bytes for each in processes), default=0)


def _is_large(family: Family) -> bool:
    return family.copied_bytes >= thresholds.LEAST_OF_OWNER or family.has_filled_memory


def _is_sole_heir(family: Family) -> bool:
    """A lone worker also has those pages for itself that its parent has freed. They are no copies."""
    parent, (worker, *others) = family
    if others or parent is None:
        return False
    before = [each for each in parent.readings if each.time_ns <= worker.last.time_ns]
    originals = _copied(worker) * thresholds.LEAST_SHARE_OF_ORIGINALS
    least = parent.sharing.file_bytes + worker.sharing.inherited_bytes + originals
    return bool(before) and before[-1].rss_bytes < least


def _has_copied_much(process: Process) -> bool:
    least = process.sharing.forked_with_bytes * thresholds.LEAST_SHARE_OF_INHERITED
    return _copied(process) >= max(least, thresholds.LEAST_OF_WORKER)


def _by_parent(workers: Sequence[Process]) -> dict[int, list[Process]]:
    siblings = defaultdict(list)
    for worker in workers:
        siblings[worker.facts.get("parent_pid", 0)].append(worker)
    return siblings


def _most_at_once(workers: Sequence[Process], amount: Callable[[Process], int]) -> list[Process]:
    """Those that were alive when their sum was largest. A pool may replace its workers many times."""
    changes = [(_start_ns(each), amount(each)) for each in workers]
    changes += [(_end_ns(each), -amount(each)) for each in workers]
    most = total = moment = 0
    for time_ns, change in sorted(changes):
        total += change
        if total > most:
            most, moment = total, time_ns
    return [each for each in workers if _start_ns(each) <= moment < _end_ns(each)]


def _start_ns(process: Process) -> int:
    return int(process.facts.get("start_ns", 0))


def _end_ns(process: Process) -> int:
    lag = thresholds.HEARTBEAT_NS * (process.last.reason in ("killed", "running"))
    return max(process.last.time_ns + lag, _start_ns(process) + 1)


def _copied(process: Process) -> int:
    return process.sharing.copied_bytes


def _private(process: Process) -> int:
    return process.sharing.private_bytes
