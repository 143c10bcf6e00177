"""Growth by evidence: the test on arrays, and real runs that are easily judged wrong."""

import signal
import sys

import numpy as np
import pytest

import hprof
import running
from hprof.analysis.suspects.course import Course, course_of
from hprof.report import text
from hprof.report.dump import account_of
from hprof.report.story import story_of


def share_growing(draw, end=1.0):
    random = np.random.default_rng(7)
    answers = [course_of(np.sort(draw(random)) * 1e9, end * 1e9)[0] for _ in range(1000)]
    return answers.count(Course.GROWING) / len(answers)


def test_sixteen_samples_show_an_even_leak():
    assert share_growing(lambda random: random.random(16)) >= 0.95


def test_a_container_that_was_filled_first_may_leak_after():
    assert share_growing(lambda random: np.append(random.random(500) / 50, random.random(30))) >= 0.95


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.random(200) * 0.8,  # it stopped
        lambda random: random.exponential(1 / 6, 100) % 1,  # a cache that warms up
        lambda random: np.append(random.random(200) / 50, 0.99),  # a table, and one late entry
        lambda random: random.choice([0, 0.5, 0.98], 200) + random.random(200) / 1000,  # three bursts
    ],
)
def test_these_are_not_growth(draw):
    assert share_growing(draw) <= 0.01


def test_a_few_samples_are_too_few_to_tell():
    assert course_of(np.array([0, 4e9, 9e9]), 1e10)[0] is Course.TOO_FEW


START = """
import collections, functools, os, time
LEAK, MODEL = [], []
def load_model(count=300): MODEL.extend(b"m" * (2**20 + n % 2) for n in range(count))
def leak(count, pause):
    for n in range(count):
        LEAK.append(b"k" * (52_400 + n % 2))
        time.sleep(pause)
"""


def told(folder, source, status=0, **variables):
    """The suspects, and the text that `hprof run` prints."""
    env = {"HPROF": 1, "HPROF_DUMP_AT_EXIT": "true", **variables}
    running.run([sys.executable, running.script(folder, START + source)], folder, env=env, status=status)
    story = story_of(account_of(hprof.load(folder / "hprof-dumps")))
    return story.report["suspects"], text.render(story, brief=True)


def growing(suspects):
    return [bool(each["growth"] and each["growth"]["growing"]) for each in suspects]


def test_a_small_leak_comes_before_a_large_table_which_takes_one_line(tmp_path):
    suspects, words = told(tmp_path, "load_model(); leak(100, 0.02)", HPROF_SAMPLING_INTERVAL="128KiB")
    assert [each["path"][1] for each in suspects] == ["LEAK (list)", "MODEL (list)"]
    assert growing(suspects) == [True, False]
    assert "\n  Not growing: 300 MiB in program → MODEL, built " in words


def test_a_busy_service_that_waits_between_requests_is_not_loading(tmp_path):
    source = """
for n in range(200):
    leak(4, 0.0002)
    sum(range(50_000))
"""
    assert growing(told(tmp_path, source)[0]) == [True]


def test_a_table_is_steady_in_a_run_that_leaks_nothing(tmp_path):
    suspects, words = told(tmp_path, "load_model(80); time.sleep(1)")
    assert growing(suspects) == [False]
    assert "steady     built at start" in words


def test_full_caches_show_their_bounds_and_are_not_growing(tmp_path):
    source = """
render = functools.lru_cache(3000)(lambda n: f"{n:08}" * 500)
recent = collections.deque(maxlen=3000)
for n in range(3100):
    render(n)
    recent.append(b"%08d" % n * 500)
    time.sleep(0.0001)
"""
    suspects, words = told(tmp_path, source)
    assert growing(suspects) == [False, False]
    assert words.count("full at 3,000 of 3,000") == 2


def test_a_leak_stays_apart_from_a_cache_that_the_same_line_fills(tmp_path):
    source = """
recent = collections.deque(maxlen=100)
for n in range(1000):
    (recent if n % 10 else LEAK).append(b"r" * (200_000 + n))
    time.sleep(0.001)
"""
    suspects, _ = told(tmp_path, source, HPROF_SAMPLING_INTERVAL="128KiB")
    assert [each["path"][1] for each in suspects] == ["LEAK (list)", "recent (deque)"]
    assert growing(suspects) == [True, False]


@pytest.mark.parametrize("entries", [100, 25])
def test_a_cache_with_one_old_entry_is_not_taken_for_the_leak_beside_it(tmp_path, entries):
    source = f"""
recent = [b"p" * (2**20 + len(LEAK))]
for n in range(1000):
    (recent if n % 10 else LEAK).append(b"r" * (200_000 + n))
    del recent[1:-{entries}]
    time.sleep(0.001)
"""
    suspects, _ = told(tmp_path, source, HPROF_SAMPLING_INTERVAL="64KiB")
    assert [each["path"][1] for each in suspects] == ["LEAK (list)", "recent (list)"]
    assert growing(suspects) == [True, False]


def test_an_installed_module_that_takes_much_while_it_is_imported_is_named(tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "units.py").write_text("TABLE = [b'u' * (80_000 + n) for n in range(1050)]")
    suspects, words = told(tmp_path, "import units", PYTHONPATH=packages)
    assert suspects[0]["path"][:2] == ["module units", "TABLE (list)"]
    assert "built while it was imported" in words


def test_a_recorder_file_shows_a_small_leak_too(tmp_path):
    source = "load_model(); time.sleep(0.3); leak(200, 0.01); os.kill(os.getpid(), 9)"
    suspects, _ = told(tmp_path, source, -signal.SIGKILL, HPROF_SAMPLING_INTERVAL="128KiB")
    assert growing(suspects) == [True, False]
    assert suspects[0]["sites"][0]["location"]["function"] == "leak"
