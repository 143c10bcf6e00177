"""The sample filter, and the stacks and sites that it works on."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hprof
from handmade import START_NS, HandmadeHeap
from hprof.analysis.allocations import stacks
from hprof.analysis.allocations.profile import Profile
from hprof.dumpfile.filter import SampleFilter
from sample_heap import LOAD, MAIN, SECOND, sample_heap


def varied_profile():
    heap = sample_heap()
    heap.maps["heaps"] = {"1": "gpu"}
    heap.sample(heap.stack(LOAD, truncated=True), 64, heap=1, interpreter_id=1, state=2)
    return Profile(heap.contents())


PROFILE = varied_profile()
CONDITIONS = {
    "kind": st.sets(st.sampled_from(["object", "native", "stack"])),
    "pid": st.sampled_from([412, 5, [412, 5]]),
    "thread_id": st.sampled_from([412, 413, [413, 2**70]]),
    "interpreter_id": st.integers(0, 1),
    "state": st.sampled_from(["python", "native", "gc", ["gc", "python"]]),
    "heap": st.sampled_from(["python", "gpu"]),
    "truncated": st.booleans(),
    "function": st.sampled_from(["load", "oad", "Cache.load", "inflate"]),
    "file": st.sampled_from(["app.py", "pp.py", "/srv/lib/parser.py"]),
    "time_origin_ns": st.sampled_from([0, START_NS + 2 * SECOND, 2**64]),
    "time_extent_ns": st.sampled_from([0, SECOND, 3 * SECOND, 2**64]),
}
filters = st.lists(st.sampled_from(list(CONDITIONS)), max_size=3).flatmap(
    lambda names: st.fixed_dictionaries({name: CONDITIONS[name] for name in names})
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(filters, filters)
def test_a_file_is_filtered_as_a_running_process_is(first, second):
    passing = [
        sample
        for sample in PROFILE.visit(PROFILE.oldest_first())
        if all(SampleFilter.of(**each).matches(sample, START_NS) for each in (first, second))
    ]
    assert list(PROFILE.visit(PROFILE.filtered(**first).oldest_first(**second))) == passing


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        ({"thread": 1}, "no filter 'thread'"),
        ({"kind": "objects"}, "one of object, native, stack"),
        ({"pid": "412"}, "takes int"),
        ({"time_extent_ns": -1}, "can't be negative"),
    ],
)
def test_a_wrong_filter_is_named(conditions, cause):
    with pytest.raises(hprof.Error, match=cause):
        PROFILE.filtered(**conditions)


def test_filtered_sites_are_scaled_up_by_each_samples_own_interval():
    heap = HandmadeHeap()
    for interval in 1000, 4000, 0:
        heap.sample(heap.stack(MAIN), 1000, interval=interval)
    (site,) = Profile(heap.contents()).filtered(kind="object").sites()
    assert site.live_bytes == round(1000 / (1 - math.exp(-1)) + 1000 / (1 - math.exp(-0.25)) + 1000)


def test_too_many_frames_cost_only_the_deepest_stacks_their_outer_ones(monkeypatch):
    monkeypatch.setattr(stacks, "MAX_FRAMES", 100)
    heap = HandmadeHeap()
    ids = [heap.stack(*[("f", "a.py", line) for line in range(depth)]) for depth in (20, 60, 70)]
    for stack in ids:
        heap.site(stack, 1)
    profile = Profile(heap.contents())
    assert [(len(profile.stack(each)), profile.truncated(each)) for each in ids] == [
        (20, False),
        (40, True),
        (40, True),
    ]
    assert profile.stack(ids[2])[0].line == 0
