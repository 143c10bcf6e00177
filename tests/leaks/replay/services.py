"""Made-up services: what their lines allocate, and when each sampled block is born and freed.

Times are in windows, of which a day has 1,440. A block of an ordinary size is sampled once in 512 KiB, so
a part of the service is a Poisson process of samples with a rule for how long each lives.
"""

import bisect
import itertools
import math
import random
import statistics
from typing import NamedTuple

from hprof import Frame

MIB = 1 << 20
INTERVAL = MIB // 2
DAY = 1440
NEVER = math.inf
_SERVER = (
    Frame("dispatch", "/v/site-packages/web/app.py", 9),
    Frame("serve", "/v/site-packages/web/run.py", 3),
)
_DECODER = Frame("decode", "/usr/lib/python3/json/decoder.py", 353)
_HELPERS = [Frame(f"helper_{number}", "/app/helpers.py", 10 * number + 1) for number in range(3)]


class Block(NamedTuple):
    born: float
    freed: float
    size: int
    stack: tuple
    labels: tuple


class Service:
    """Its load follows the day, with rushes and lulls. Some have labels, and some a middleware."""

    def __init__(self, seed, windows=DAY, is_steady=False):
        self.random, self.windows = random.Random(seed), windows
        self.blocks, self.parts = [], []
        self.loading_until = 0.0  # so long it is a batch job at full speed
        self._lines = itertools.count(1)
        self._has_labels = self.random.random() < 0.6
        self._outer = (Frame("middleware", "/app/wsgi.py", 5),) * (self.random.random() < 0.5) + _SERVER
        self.load = [1.0] * windows if is_steady else self._make_load()
        self._work = [0.0, *itertools.accumulate(self.load)]

    def _make_load(self):
        draw = self.random
        swing, phase = draw.uniform(0, 0.85), draw.uniform(0, 2 * math.pi)
        load = [1 + swing * math.sin(phase + 2 * math.pi * time / DAY) for time in range(self.windows)]
        for _ in range(draw.randrange(1 + 6 * self.windows // DAY)):
            start, factor = draw.randrange(self.windows), draw.choice([0.02, 0.3, 2, 4])
            for time in range(start, min(start + round(self.between(3, 120)), self.windows)):
                load[time] *= factor
        return [each * draw.lognormvariate(0, 0.15) / load[0] for each in load]

    def between(self, low, high):
        """Each order of magnitude is as likely as the next."""
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def work_at(self, time):
        """The requests served until then, in units of one window at the first load."""
        whole = min(int(time), self.windows - 1)
        return self._work[whole] + (time - whole) * self.load[whole]

    def time_at(self, work):
        whole = bisect.bisect_right(self._work, work) - 1
        return whole + (work - self._work[whole]) / self.load[whole] if whole < self.windows else NEVER

    def arrivals(self, bytes_per_work, start=0.0, end=NEVER, size=4096):
        """The times of the samples, of what is allocated in proportion to the load."""
        work, rate = self.work_at(start), bytes_per_work / size * -math.expm1(-size / INTERVAL)
        while (time := self.time_at(work := work + self.random.expovariate(rate))) < end:
            yield time

    def size(self):
        return round(self.between(64, 32768))

    def place(self, lines=1, callers=1, shared=None, is_handler=True, is_inline=True):
        """The stacks and labels of one part: so many lines, reached from so many endpoints.

        A line is in the endpoint itself, in a function of its own, or in a helper that other parts use too.
        """
        draw, found = self.random, []
        inner = []
        for _ in range(lines):
            number, kind = next(self._lines), draw.random()
            own = (Frame(f"make_{number}", "/app/models.py", number),)
            is_shared = kind < 0.35 if shared is None else shared
            inner.append(
                (
                    number,
                    (_DECODER, draw.choice(_HELPERS)) if is_shared else own * (kind < 0.7 or not is_inline),
                )
            )
        for _ in range(callers):
            view = next(self._lines)
            labels = (("endpoint", f"GET /{view}"),) * (self._has_labels and is_handler)
            for number, frames in inner:
                caller = Frame(f"view_{view}", "/app/views.py", 1000 * view + number)
                found.append(((*frames, caller, *self._outer), labels))
        return found

    def library_places(self, lines):
        numbers = itertools.islice(self._lines, lines)
        return [
            ((Frame(f"step_{each}", "/v/site-packages/web/parts.py", each), *_SERVER), ()) for each in numbers
        ]

    def some_place(self):
        return self.place(self.random.choice([1, 1, 2, 4, 12]), self.random.choice([1, 1, 1, 3, 30]))

    def add(self, places, times, freed=lambda born: NEVER, size=None):
        size = size or self.size()
        for born in times:
            self.blocks.append(Block(born, freed(born), size, *self.random.choice(places)))


# Healthy parts. One that is large shows within some ten windows that it is no leak: it levels off, or drops
# what is old. One that takes hours to do so is small.


def baseline(service):
    seconds = service.between(0.02, 3)
    service.add(
        service.place(8, is_handler=False),
        service.arrivals(service.between(20, 400) * MIB / seconds, 0, seconds),
    )


def requests_in_flight(service):
    life = service.between(0.002, 0.3)
    times = service.arrivals(service.between(0.05, 4) * MIB)  # only those that a look may see

    def freed(born):
        return born + service.random.expovariate(1 / life)

    service.add(service.place(10, 5), times, freed)


def warm_up(service):
    """Templates, regular expressions and connections, each made when it is first needed."""
    total, scale = service.between(1, 30) * MIB, service.between(0.3, 3)
    _saturate(service, service.place(20, 5), total, scale)


def _saturate(service, places, total, scale, start=0.0):
    first = service.work_at(start)
    scale *= service.load[int(start)]
    count = sum(1 for _ in itertools.takewhile(lambda at: at < total, _steps(service.random)))
    times = (service.time_at(first + service.random.expovariate(1 / scale)) for _ in range(count))
    service.add(places, (time for time in times if time < NEVER))


def _steps(draw):
    return itertools.accumulate(draw.expovariate(1 / INTERVAL) for _ in itertools.count())


def _start(service):
    """Most parts begin with the service, and some when a feature is first used."""
    return 0.0 if service.random.random() < 0.75 else service.random.uniform(0, 0.8 * service.windows)


def _size_and_time(service, longest, slowest=DAY):
    if service.random.random() < 0.3:
        return service.between(0.2, 2) * MIB, service.between(longest, slowest)
    return service.between(2, 100) * MIB, service.between(0.3, longest)


def odds_and_ends(service):
    """Libraries keep a small thing here and there, all day long."""
    rate = service.between(0.2, 3) * MIB / service.between(30, DAY)
    end = service.time_at(service.between(0.2, 3) * MIB / rate)
    service.add(service.library_places(40), service.arrivals(rate, 0, end), size=100)


def key_space(service):
    _saturate(service, service.some_place(), *_size_and_time(service, 3, 300), _start(service))


def _cache(service, lifetime_of):
    """It fills in `time`. Once it is warm, it misses less."""
    (total, time), start = _size_and_time(service, 7), _start(service)
    fill = time * service.load[int(start)]
    full = service.time_at(service.work_at(start) + fill)
    misses = min(service.between(0.02, 1), 2 * MIB * fill / total)
    places, size = service.some_place(), service.size()
    first = service.work_at(start)

    def freed(born):
        work = service.work_at(born)
        inserted = min(work - first, fill) + max(work - first - fill, 0) * misses
        dropped = max(inserted + fill * lifetime_of(), fill)
        return service.time_at(first + fill + (dropped - fill) / misses)

    service.add(places, service.arrivals(total / fill, start, full), freed, size)
    if full < NEVER:
        service.add(places, service.arrivals(misses * total / fill, full), freed, size)


def bounded_dict(service):
    _cache(service, lambda: 1)


def random_eviction(service):
    _cache(service, lambda: service.random.expovariate(1))


def lru_cache(service):
    """Popular keys stay for long."""
    _cache(service, lambda: min(0.5 * service.random.paretovariate(2), 1000))


def cache_that_stops(service):
    (total, time), start = _size_and_time(service, 7), _start(service)
    fill = time * service.load[int(start)]
    service.add(
        service.some_place(),
        service.arrivals(total / fill, start, service.time_at(service.work_at(start) + fill)),
    )


def _living(service, total, time, lifetime_of):
    """What it holds follows the load. `total` is what it holds at the highest."""
    rate = min(total / time, 3 * MIB * max(service.load)) / max(service.load)
    service.add(
        service.some_place(),
        service.arrivals(rate, _start(service)),
        lambda born: born + time * lifetime_of(),
    )


def ttl_cache(service):
    _living(service, *_size_and_time(service, 8, 240), lambda: 1)


def sessions(service):
    """Most are short, and a few last for hours."""
    spread = service.random.uniform(0.5, 1.5)
    total, time = service.between(2, 100) * MIB, service.between(0.5, 10)
    _living(service, total, time, lambda: service.random.lognormvariate(-spread * spread / 2, spread))


def queue(service):
    """At times more comes than the consumer can take, for up to hours. Later it catches up."""
    rate = service.between(0.2, 2) * MIB
    capacity = rate * sorted(service.load)[int(service.random.uniform(0.7, 0.99) * service.windows)]
    done = [0.0]

    def freed(born):
        done[0] = max(done[0], born) + INTERVAL / capacity
        return done[0]

    service.add(service.some_place(), service.arrivals(rate), freed)


def flushed_buffer(service):
    total, period = _size_and_time(service, 8, 240)
    rate = min(total / period / max(service.load), 2 * MIB)
    service.add(service.some_place(), service.arrivals(rate), lambda born: (born // period + 1) * period)


def reloaded_table(service):
    """Each version is a little larger, and replaces the one before."""
    total, period, places = service.between(2, 40) * MIB, service.between(30, 400), service.place(3)
    for version in range(int(service.windows / period)):
        start = version * period
        rate = total * 1.02**version / 0.2 / service.load[int(start)]
        service.add(
            places, service.arrivals(rate, start, start + 0.2), lambda born, end=start + period: end + 0.2
        )


def large_uploads(service):
    size, life = round(service.between(1, 30) * MIB), service.between(0.05, 3)
    times = service.arrivals(size * service.between(0.01, 1), size=size)
    service.add(service.some_place(), times, lambda born: born + service.random.expovariate(1 / life), size)


def batch_load(service):
    """A job reads its input at full speed, in stages, and then works on it."""
    service.loading_until = end = service.between(2, 45)
    rate = service.between(100, 1500) * MIB / service.work_at(end)
    cuts = sorted([0, end, *(service.random.uniform(0, end) for _ in range(service.random.randrange(3)))])
    for start, stop in itertools.pairwise(cuts):
        service.add(service.place(3, is_handler=False), service.arrivals(rate, start, stop))


HEALTHY = (
    *(warm_up, key_space, bounded_dict, random_eviction, lru_cache, cache_that_stops, ttl_cache),
    *(sessions, queue, flushed_buffer, reloaded_table, large_uploads),
)


def healthy(seed, windows=DAY):
    service = Service(seed, windows)
    draw = service.random
    chosen = [batch_load] if draw.random() < 0.1 else draw.choices(HEALTHY, k=draw.randint(2, 6))
    for part in [baseline, requests_in_flight, odds_and_ends, *chosen]:
        first = len(service.blocks)
        part(service)
        service.parts.append((part.__name__, {block.stack for block in service.blocks[first:]}))
    return service


# Each leak gives its places. What makes it hard is the healthy service around it.
LEAKS = {
    "one line": lambda service: service.place(shared=False),
    "a shared helper": lambda service: service.place(shared=True),
    "several lines": lambda service: service.place(lines=service.random.randint(2, 6)),
    "reused dicts": lambda service: service.place(shared=False) * 23 + service.library_places(15),
    "many endpoints": lambda service: service.place(callers=30, shared=False, is_inline=False),
}


def leaking(seed, kind, lowest, highest):
    """It leaks so many MiB a window at first. Returns it, the leak's stacks, and its size by time."""
    rate = Service(seed, 1).between(lowest, highest) * MIB
    windows = round(40 * MIB / rate) + 100
    service = next(
        each
        for each in (healthy(f"{seed}/{n}", windows) for n in itertools.count())
        if not each.loading_until
    )
    start, places = _start(service) / 4, LEAKS[kind](service)
    rate /= max(service.load[int(start)], statistics.median(service.load[int(start) :]))  # not by a lull
    size = 200 if kind == "reused dicts" else round(service.between(100, 4096))
    service.add(places, service.arrivals(rate, start), size=size)
    return (
        service,
        {stack for stack, _ in places},
        lambda time: rate * (service.work_at(time) - service.work_at(start)),
    )


def look_alike(seed):
    """A cache of 10 to 100 MiB that takes from half an hour to hours to fill. Until then it is a leak."""
    service = Service(seed)
    total, time = service.between(10, 100) * MIB, service.between(30, 300)
    full = service.time_at(time)
    service.add(
        service.some_place(),
        service.arrivals(total / time),
        lambda born: service.time_at(service.work_at(born) + time),
    )
    service.parts.append(("slow cache", full))
    return service
