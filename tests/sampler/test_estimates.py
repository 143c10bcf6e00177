"""Each mean rests on over 20,000 samples, so the 3% allowed is more than four standard errors."""

import pytest

from builds import allocators
from estimates import assert_unbiased, build_allocator, estimate

KIB, MIB = 1024, 1024**2
LEAN, SHORT = 16 * KIB, 2 * KIB  # below the first, every free is hooked
WAYS = ("malloc", "calloc", "grow", "shrink")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_allocator(tmp_path_factory.mktemp("library"))


def test_blocks_of_every_size_are_estimated_without_bias(tmp_path, library):
    sizes = (32, 512, 514, 4 * KIB, LEAN, 100 * KIB, 8 * MIB)
    cases = [["object", "malloc", size, [LEAN], 20, 16 * MIB] for size in sizes]
    assert_unbiased(cases, estimate(tmp_path, library, cases))


def test_every_way_to_allocate_is_estimated_and_freed(tmp_path, library):
    cases = [[family, way, 400, [LEAN], 4, 80 * MIB] for family in ("mem", "raw") for way in WAYS]
    cases += [["object", way, 600, [SHORT], 4, 12 * MIB] for way in WAYS]
    assert_unbiased(cases, estimate(tmp_path, library, cases))


@pytest.mark.parametrize("allocator", allocators("malloc", "debug", "malloc_debug"))
def test_other_allocators(tmp_path, library, allocator):
    cases = [["object", way, 256, [SHORT], 4, 12 * MIB] for way in WAYS]
    cases += [["mem", "malloc", 400, [LEAN], 4, 80 * MIB]]
    assert_unbiased(cases, estimate(tmp_path, library, cases, {"PYTHONMALLOC": allocator}))


def test_a_change_of_interval_biases_nothing(tmp_path, library):
    cases = [["object", "malloc", 256, [SHORT, 2 * LEAN, 512, LEAN], 20, 4 * MIB]]
    assert_unbiased(cases, estimate(tmp_path, library, cases))


def test_the_reported_error_is_the_spread_over_seeds(tmp_path, library):
    cases = [["object", "malloc", size, [LEAN], 150, MIB] for size in (256, LEAN)]
    for result in estimate(tmp_path, library, cases):
        assert result["live_error"] == pytest.approx(result["spread"], rel=0.25)
