"""What /proc says of a process. A reader takes a pid or "self", and raises OSError if it can't tell."""

import contextlib
import os
import time
from typing import NamedTuple

from hprof.system.descriptors import read_aside

_CLOCK_BOOTTIME = 7  # `time` lacks the name if Python was built with old headers, as some of conda's were


class Memory(NamedTuple):
    """In bytes. `shared` is the resident part of mapped files, and `data` is what RLIMIT_DATA counts."""

    size: int
    resident: int
    shared: int
    data: int


def memory(pid: int | str = "self") -> Memory:
    """All zero for a zombie."""
    page = os.sysconf("SC_PAGE_SIZE")
    size, resident, shared, _, _, data, *_ = map(int, read_aside(f"/proc/{pid}/statm").split())
    return Memory(size * page, resident * page, shared * page, data * page)


def status(pid: int | str = "self") -> dict[str, list[str]]:
    """The words on each line of the status file, by the line's name."""
    lines = read_aside(f"/proc/{pid}/status").decode(errors="replace").split("\n")
    return {name: words.split() for name, _, words in (line.partition(":") for line in lines)}


def command_line(pid: int | str = "self") -> list[str]:
    return os.fsdecode(read_aside(f"/proc/{pid}/cmdline")).rstrip("\0").split("\0")


def thread_names(pid: int) -> dict[int, str]:
    """Empty if the process is gone."""
    names = {}
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                name = read_aside(f"/proc/{pid}/task/{thread}/comm")
                names[int(thread)] = name.decode(errors="replace").strip()
    return names


def signals_in(status: dict[str, list[str]], *masks: str) -> set[int]:
    """The signals that are in any of these lines of a status, such as "SigBlk"."""
    found = [int(word, 16) for mask in masks for word in status.get(mask, ())]
    return {place + 1 for bits in found for place in range(bits.bit_length()) if bits >> place & 1}


def start_ticks(pid: int | str = "self") -> int:
    """When a process began, in clock ticks since boot. With its pid, this names it for good."""
    return int(read_aside(f"/proc/{pid}/stat").rpartition(b")")[2].split()[19])


def is_fork(pid: int | str = "self") -> bool:
    """Whether a process still runs the program that it was forked from."""
    return bool(int(read_aside(f"/proc/{pid}/stat").rpartition(b")")[2].split()[6]) & 0x40)  # PF_FORKNOEXEC


def faulted_bytes(pid: int | str = "self") -> int:
    """A page for each of its minor page faults."""
    faults = int(read_aside(f"/proc/{pid}/stat").rpartition(b")")[2].split()[7])
    return faults * os.sysconf("SC_PAGE_SIZE")


def private_bytes(pid: int | str = "self") -> int:
    """What it has written to, and shares with no other process. The kernel walks all its pages for this."""
    words = read_aside(f"/proc/{pid}/smaps_rollup").partition(b"\nPrivate_Dirty:")[2].split()
    return int(words[0]) * 1024 if words else 0


def age_ns(start_ticks: int) -> int:
    """How long ago a process began."""
    return time.clock_gettime_ns(_CLOCK_BOOTTIME) - start_ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def start_time_ns(pid: int | str = "self") -> int:
    """When a process began, or was forked, as Unix time."""
    age = age_ns(start_ticks(pid))
    return time.time_ns() - max(age, 0)
