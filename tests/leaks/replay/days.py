"""Replays made-up days through the detector, as the plugin drives it.

`python tests/leaks/replay/days.py [FIRST_SEED [DAYS]]` prints the figures, and exits 1 if one misses its
target. The thresholds were set on seeds below 500,000.
"""

import collections
import math
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import services
from services import INTERVAL, MIB

import hprof
from hprof_leaks.detector import Detector
from hprof_leaks.readings import Reading

WINDOW = 60.0
HELD_OUT = 500_000
PROMISED_BYTES = 15 * MIB
# In MiB a window. The fastest are those of a test with short windows, and the slowest take days.
RATES = {"fast": (0.3, 0.8), "slow": (0.03, 0.3), "very slow": (0.004, 0.03)}


def own_frames(stack):
    return [frame for frame in stack if frame.file.startswith("/app/")] or stack


def sample_of(number, block):
    weight = -1 / math.expm1(-block.size / INTERVAL)
    head = "object", round(block.born * WINDOW * 1e9), 1, 1, 0, "python", block.stack, False
    return hprof.Sample(*head, id=number, size=block.size, weight=weight)._replace(labels=block.labels)


def warnings(service):
    """Each leak that is told of, with its time in windows. A look sees only the blocks that are live then."""
    new, gone = collections.defaultdict(list), collections.defaultdict(list)
    for number, block in enumerate(service.blocks):
        if (first := math.floor(block.born) + 1) <= min(block.freed, service.windows):
            new[first].append(sample_of(number, block))
            if block.freed < service.windows:
                gone[math.floor(block.freed) + 1].append(number)
    detector = Detector(own_frames, lambda: 1)
    cpu_seconds = allocated = 0
    busy = service.random.uniform(0.02, 0.6)
    for look, load in enumerate(service.load, 1):
        is_loading = look <= service.loading_until + 1
        cpu_seconds += WINDOW * (0.9 if is_loading else min(busy * load, 1))
        allocated += 4 * INTERVAL * len(new[look]) if is_loading else round(WINDOW * busy * load * 50 * MIB)
        if new[look] or gone[look]:
            time = look * WINDOW
            reading = Reading(time, round(time * 1e9), cpu_seconds, allocated, 500 * MIB, 8192 * MIB)
            detector.note(reading, new[look], gone[look])
            if leak := detector.find(WINDOW):
                yield look, leak


def false_warnings(seeds):
    """The seed, the time and the kind of part, for each."""
    for seed in seeds:
        service = services.healthy(seed)
        for look, leak in warnings(service):
            yield seed, look, next(name for name, stacks in service.parts if leak.event.stack in stacks)


def size_at_warning(seed, kind, rates):
    """How much had leaked, and the warning's rate as a share of the true one. Infinite if none came."""
    service, stacks, leaked = services.leaking(seed, kind, *rates)
    for look, leak in warnings(service):
        if leak.event.stack in stacks:
            true_bytes = leaked(look) - max(leaked(max(look - leak.seconds / WINDOW, 0)), 0)
            return leaked(look), leak.bytes / true_bytes
    return math.inf, None


def main(first=HELD_OUT, days=1000):
    sys.stdout.reconfigure(line_buffering=True)
    wrong = list(false_warnings(range(first, first + days)))
    print(f"{days:,} healthy days: {len(wrong)} false warnings", *wrong)
    is_met = len(wrong) <= math.ceil(days / 1000)
    for pace, rates in RATES.items():
        for kind in services.LEAKS:
            runs = math.ceil(days / {"fast": 5, "slow": 25, "very slow": 200}[pace])
            found = [size_at_warning(f"{first + run}/{kind}/{pace}", kind, rates) for run in range(runs)]
            sizes = sorted(size / MIB for size, _ in found)
            in_time = sum(size * MIB < PROMISED_BYTES for size in sizes) / runs
            print(
                f"{runs} {pace} leaks, {kind}: {sum(map(math.isfinite, sizes))} found,"
                f" {in_time:.1%} before 15 MiB; median {statistics.median(sizes):.1f} MiB,"
                f" largest {sizes[-1]:.1f} MiB;"
                f" told {statistics.median(share for _, share in found if share):.2f} of the true rate"
            )
            is_met &= in_time >= 0.85 or runs < 100  # fewer say too little
    alike = [list(warnings(services.look_alike(seed))) for seed in range(first, first + days // 20)]
    print(
        f"{len(alike)} large caches that fill over hours, as a leak does: {sum(map(bool, alike))} warned of"
    )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
