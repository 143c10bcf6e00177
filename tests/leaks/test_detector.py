"""The detector, driven by made-up streams of samples."""

import gc
import itertools
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).with_name("replay")))

import days
import services
from services import MIB

from hprof_leaks import thresholds
from hprof_leaks.detector import Detector
from hprof_leaks.readings import Reading


def steady(seed, windows):
    service = services.Service(seed, windows, is_steady=True)
    services.baseline(service)
    return service


def leak_into(service, places, mib_per_window=0.5, start=0, size=4096):
    service.add(places, service.arrivals(mib_per_window * MIB, start, size=size), size=size)


def test_healthy_days_are_left_in_peace():
    assert list(days.false_warnings(range(6))) == []


@pytest.mark.parametrize("kind", services.LEAKS)
def test_leaks_in_such_days_are_told_before_15_mib(kind):
    found = [days.size_at_warning(f"{seed}/{kind}", kind, days.RATES["fast"]) for seed in range(8)]
    assert sum(size < days.PROMISED_BYTES for size, _ in found) >= 7
    assert all(0.4 < share < 2.5 for _, share in found)


def test_a_leak_of_one_sample_in_two_hours_is_found():
    service = steady(1, 3 * services.DAY)
    leak_into(service, service.place(), 0.004)
    look, leak = next(days.warnings(service))
    assert look * 0.004 < 15
    assert leak.event.bytes_per_second * days.WINDOW == pytest.approx(0.004 * MIB, rel=0.6)


@pytest.mark.parametrize("lines", [1, 5])
def test_it_speaks_again_only_when_the_leak_has_doubled(lines):
    service = steady(2, 200)
    leak_into(service, service.place(lines))
    looks, leaks = zip(*days.warnings(service), strict=True)
    assert [leak.is_repeat for leak in leaks] == [False] + [True] * (len(leaks) - 1)
    assert len(looks) >= 3
    assert all(later > 1.7 * earlier for earlier, later in itertools.pairwise(looks))


@pytest.mark.parametrize("is_same_helper", [False, True])
def test_a_leak_that_begins_later_gets_a_warning_of_its_own(is_same_helper):
    service = steady(3, 160)
    first, second = (
        service.place(callers=2, shared=True) if is_same_helper else service.place() + service.place()
    )
    leak_into(service, [first])
    leak_into(service, [second], start=110)
    told = [leak.event.stack for _, leak in days.warnings(service) if not leak.is_repeat]
    assert told == [first[0], second[0]]


def test_a_cache_behind_the_same_helper_neither_hides_the_leak_nor_is_blamed():
    service = steady(4, 60)
    [(cached, _), (leaked, _)] = service.place(callers=2, shared=True)
    service.add([(cached, (("endpoint", "GET /page"),))], service.arrivals(8 * MIB), lambda born: born + 6)
    leak_into(service, [(leaked, (("endpoint", "POST /quote"),))])
    look, leak = next(days.warnings(service))
    assert look < 30
    assert (leak.event.stack, leak.event.labels) == (leaked, {"endpoint": "POST /quote"})
    assert leak.line.function.startswith("helper_")


@pytest.mark.parametrize(("samples", "is_told"), [(20, False), (23, True)])
def test_a_caller_of_a_caches_line_that_has_freed_nothing_needs_more_samples(samples, is_told):
    service = steady(4, samples + 1)
    cached, lucky = service.place(callers=2, shared=True)
    service.add([cached], service.arrivals(MIB), lambda born: born + 3, 4096)
    service.add([lucky], (0.5 + window for window in range(samples)), size=4096)
    assert bool(list(days.warnings(service))) == is_told


def test_the_small_lines_of_a_cache_that_have_freed_nothing_are_no_leak_together():
    service = steady(4, 31)
    busy, *rare = service.place(lines=7, shared=False, is_inline=False)
    service.add([busy], service.arrivals(2 * MIB), lambda born: born + 9, 4096)
    for window in range(30):
        service.add([rare[window % len(rare)]], [window + 0.5], size=4096)
    assert list(days.warnings(service)) == []


def test_the_table_of_the_dict_that_leaks_is_not_taken_for_turnover():
    service = steady(5, 30)
    [place] = service.place()
    leak_into(service, [place], size=200)
    service.blocks += [services.Block(born, 2 * born, born * MIB // 8, *place) for born in (1, 2, 4, 8, 16)]
    assert any(days.warnings(service))


def test_a_job_that_loads_is_let_be_until_it_has_done_so_for_an_hour():
    service = steady(6, 80)
    service.loading_until = 80
    leak_into(service, service.place(is_handler=False), 3)
    assert next(days.warnings(service))[0] >= thresholds.LOADING_WINDOWS


def drive(detector, looks, changes, reading=lambda time: {}):
    for look in looks:
        time = look * days.WINDOW
        facts = {"time_ns": round(time * 1e9), "used_bytes": 0, "cpu_seconds": 0} | reading(time)
        detector.note(Reading(time, allocated_bytes=0, **facts), *changes(look))
        if leak := detector.find(days.WINDOW):
            return look, leak
    return None


[PLACE] = services.Service(0, 1).place()


def one_block(look, size=MIB):
    return [days.sample_of(look, services.Block(look - 0.5, 0, size, *PLACE))], []


def test_one_buffer_that_keeps_growing_is_a_leak():
    def resized(look):
        return [days.sample_of(1, services.Block(0, 0, (4 + look) * MIB // 2, *PLACE))], []

    assert drive(Detector(days.own_frames, int), range(1, 30), resized)


@pytest.mark.parametrize(
    ("limit", "is_shared", "workers", "times_as_fast"),
    [(None, False, 3, None), (512, False, 3, 1), (512, True, 3, 3), (512, True, 2, 2), (512, True, 0, 1)],
)
def test_the_time_left_counts_the_siblings_under_a_shared_limit(limit, is_shared, workers, times_as_fast):
    rate = MIB / days.WINDOW

    def reading(time):
        return {
            "used_bytes": 3 * rate * time,
            "limit_bytes": limit and limit * MIB,
            "limit_is_shared": is_shared,
        }

    look, leak = drive(Detector(days.own_frames, lambda: workers), range(1, 40), one_block, reading)
    expected = limit and pytest.approx((limit - 3 * look) * MIB / rate / times_as_fast, rel=0.2)
    assert leak.event.seconds_to_limit == expected


@pytest.mark.parametrize(
    ("limit", "windows"), [(4096, thresholds.MOST_WINDOWS), (150, thresholds.LEAST_WINDOWS)]
)
def test_fast_growth_waits_longer_unless_the_limit_is_near(limit, windows):
    detector = Detector(days.own_frames, int)
    look, _ = drive(
        detector, range(1, 40), lambda look: one_block(look, 10 * MIB), lambda _: {"limit_bytes": limit * MIB}
    )
    assert look == windows


@pytest.mark.parametrize(("queued_share", "is_told"), [(0.85, False), (0.3, True)])
def test_a_job_that_gets_little_of_a_crowded_machine_is_still_loading(queued_share, is_told):
    def reading(time):
        return {"cpu_seconds": time / 10, "queued_seconds": time * queued_share}

    assert bool(drive(Detector(days.own_frames, int), range(1, 30), one_block, reading)) == is_told


def test_a_clock_that_is_set_forward_makes_no_burst_look_long():
    def jumping(time):
        return {"time_ns": round(time * 1e9) + 3600 * 10**9 * (time > days.WINDOW)}

    def burst(look):
        blocks = [services.Block(1 + 2 * number, 0, MIB, *PLACE) for number in range(30)] * (look == 2)
        return [days.sample_of(number, block) for number, block in enumerate(blocks)], []

    assert drive(Detector(days.own_frames, int), range(1, 20), burst, jumping) is None


def test_its_memory_is_bounded_however_many_stacks_come_and_go(monkeypatch):
    monkeypatch.setattr(thresholds, "MOST_EMPTY_STRANDS", 50)
    service, detector = services.Service(0, 1), Detector(days.own_frames, int)

    def ever_new(look):
        [place] = service.place()
        return [days.sample_of(look, services.Block(look - 0.5, 0, MIB, *place))], [look - 3]

    def objects():
        seen, waiting = {}, [detector]
        while waiting:
            if id(each := waiting.pop()) not in seen and not callable(each):
                seen[id(each)] = each
                waiting += gc.get_referents(each)
        return len(seen)

    drive(detector, range(1, 500), ever_new)
    early = objects()
    drive(detector, range(500, 3000), ever_new)
    assert objects() < 1.3 * early
