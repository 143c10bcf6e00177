"""The remedies for each allocator's free memory, and what they would return."""

from hprof.analysis.rss.arrow_pool import ArrowPool
from hprof.analysis.rss.holes import MallocHoles
from hprof.analysis.suspects.advice import Advice
from hprof.analysis.suspects.free import thresholds
from hprof.analysis.suspects.free.survivors import Survivors

_ARENA_MAX = (
    "Start the program with `MALLOC_ARENA_MAX=1`, so that each thread reuses what the others have freed. "
    "Threads that allocate at the same moment may then wait for each other."
)
_TRIM_THRESHOLD = (
    "Start the program with `MALLOC_TRIM_THRESHOLD_=131072`, "
    "so that glibc gives back the free end of each heap."
)
_TRIM = "Call `ctypes.CDLL(None).malloc_trim(0)` after the work that frees this memory, or on a timer."
_PREALLOCATE = (
    "Make the objects that pin it before the temporary ones, or free each temporary before making the next, "
    "so that the two don't lie mixed."
)
_PURGE_DELAY = "Start the program with `MIMALLOC_PURGE_DELAY=0`, so that free pages go back at once."
# `jemalloc_set_decay_ms()` would miss the arena that the main thread has by then.
_NO_DECAY = "`JE_ARROW_MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0`"


def for_malloc(holes: MallocHoles, fall_bytes: int, survivors: Survivors) -> list[Advice]:
    """One arena would still grow to what the largest did, and to all that was in use at one time."""
    free = holes.all.bytes
    one_arena = sum(holes.by_arena) - max([fall_bytes, *holes.by_arena])
    settings = [
        Advice("malloc_arena_max", one_arena, _ARENA_MAX),
        Advice("malloc_trim_threshold", holes.top_bytes, _TRIM_THRESHOLD),
    ]
    changes = [Advice("malloc_trim", holes.trimmable_bytes, _TRIM), _preallocate(survivors)]
    return _fitting(free, settings, changes)


def for_pymalloc(free_bytes: int, survivors: Survivors) -> list[Advice]:
    """It has no setting, and no call that gives back a part of an arena."""
    return _fitting(free_bytes, [], [_preallocate(survivors)])


def for_mimalloc(free_bytes: int, spare_bytes: int, survivors: Survivors) -> list[Advice]:
    """It gives spare memory back only while it is busy with other memory, unless it is told not to wait."""
    preallocate = _preallocate(survivors)
    preallocate = preallocate._replace(text=f"{preallocate.text} {_PURGE_DELAY}")
    return _fitting(free_bytes, [Advice("mimalloc_purge_delay", spare_bytes, _PURGE_DELAY)], [preallocate])


def for_arrow(pool: ArrowPool) -> list[Advice]:
    """Not `release_unused()`: in most releases of Arrow it leaves what the other threads' heaps have."""
    if pool.allocator == "jemalloc":
        settings = _NO_DECAY
    elif pool.has_jemalloc:  # mimalloc's own setting does not reach all of it either
        settings = f"`ARROW_DEFAULT_MEMORY_POOL=jemalloc` and {_NO_DECAY}"
    else:
        settings = "`MIMALLOC_PURGE_DELAY=0`"
    text = f"Start the program with {settings}, so that Arrow gives pages back as soon as they are free."
    return [Advice("arrow_pool", pool.free_bytes, text)]


def _preallocate(survivors: Survivors) -> Advice:
    return Advice("preallocate", survivors.bytes, _PREALLOCATE, tuple(survivors.path))


def _fitting(free_bytes: int, settings: list[Advice], changes: list[Advice]) -> list[Advice]:
    """In the order given, but for those that save far less than the best."""
    every = [each._replace(saving_bytes=min(each.saving_bytes, free_bytes)) for each in (*settings, *changes)]
    enough = max(each.saving_bytes for each in every) * thresholds.GOOD_ENOUGH_SHARE
    fitting = (each for each in every if each.saving_bytes >= free_bytes * thresholds.LEAST_SAVING_SHARE)
    return sorted(fitting, key=lambda each: -min(each.saving_bytes, enough))
