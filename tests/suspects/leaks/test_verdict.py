"""The verdict on a slow leak, in dumps that are made by hand, so that a test chooses each sample's time."""

import numpy as np
import pytest

import hprof
from handmade import START_NS, HandmadeHeap
from hprof.dumpfile import names
from hprof.dumpfile.schema import EdgeKind
from hprof.report import text
from hprof.report.dump import account_of
from hprof.report.story import story_of

MIB, INTERVAL, SECONDS = 1 << 20, 1 << 19, 600
LEAKED, RATE = 10 * MIB, 10 * MIB / SECONDS
EVEN = np.linspace(0, SECONDS, 22)[1:-1]
WARNING = {
    "function": "parse",
    "file": "forms.py",
    "line": 41,
    "since_ns": START_NS,
    "bytes_per_second": RATE,
}


def at(seconds):
    return START_NS + int(seconds * 1e9)


def worker(times=EVEN, rss=None, others=0, **process):
    """Ten minutes beside 200 MiB. `rss` gives what it has gained at a time, and `others` is a rate."""
    rss = rss or (lambda seconds: RATE * seconds)
    size = int(240 * MIB + rss(SECONDS))
    facts = {"time_ns": at(SECONDS), "rss_bytes": size, "used_bytes": size + int(others * SECONDS)}
    heap = HandmadeHeap(**(facts | {"limit_bytes": 512 * MIB, "limit_kind": "config"} | process))
    heap.maps["sampling"] = {"interval": INTERVAL}
    heap.module = heap.root(heap.add("module", name="shop"), "shop")
    hold(heap, "ITEMS", 200 * MIB, np.linspace(0, 0.4, 400), ("load", "catalogue.py", 7))
    if len(times):
        heap.pending = hold(heap, "PENDING", LEAKED, times, ("parse", "forms.py", 41))
    for second in range(1, SECONDS + 1, 5):
        used = int(240 * MIB + rss(second))
        heap.row("timeline", time_ns=at(second), rss_bytes=used, used_bytes=used + int(others * second))
        heap.row("work", time_ns=at(second), cpu_ns=second * 10**8, waits=second * 99, last_id=second * 999)
    return heap


def hold(heap, name, amount, times, frame):
    holder = heap.edge(heap.module, heap.add("list", length=len(times)), EdgeKind.GLOBAL, name)
    stack = heap.stack(frame)
    heap.site(stack, len(times) * INTERVAL)
    for index, time in enumerate(times):
        entry = heap.edge(holder, heap.add("bytes", amount // len(times)), EdgeKind.ITEM, index)
        heap.sample(stack, 4096, entry, time_ns=at(time), interval=INTERVAL, id=int(time * 999) + 1)
    return holder


def told(heap, folder):
    return story_of(account_of(hprof.load(heap.write(folder / "worker.hpdump"))))


def test_the_verdict_tells_who_leaks_how_fast_and_how_long_it_has(tmp_path):
    story = told(worker(workers=3), tmp_path)
    assert story.headline == (
        "app.py (pid 412, one of 3 workers) is leaking 1.0 MiB/min, "
        "and will reach its 512 MiB limit in about 4 hours."
    )
    words = text.render(story, brief=True)
    assert words.index("shop → PENDING") < words.index("Not growing: 200 MiB in shop → ITEMS, built at start")
    assert "workers" not in story.report["process"]


@pytest.mark.parametrize("samples", [12, 25])
def test_a_few_samples_are_enough_wherever_chance_puts_them(tmp_path, samples):
    """The first minute also has a cache that fills."""
    random, rates = np.random.default_rng(samples), []
    for _ in range(40):
        times = np.sort(random.random(samples)) * SECONDS
        heap = worker(times, lambda seconds: RATE * seconds + 24 * MIB * min(seconds / 60, 1))
        if leak := account_of(hprof.load(heap.write(tmp_path / "worker.hpdump"))).verdict.leak:
            rates.append(leak.bytes_per_second)
    assert len(rates) >= 39
    assert np.median(rates) == pytest.approx(RATE, rel=0.1)


@pytest.mark.parametrize("times", [[], EVEN / 3, SECONDS - EVEN / 200], ids=["nothing", "stopped", "brief"])
def test_these_are_no_leaks(tmp_path, times):
    heap = worker(times, lambda seconds: LEAKED * np.mean(np.append(times, 0) <= seconds))
    assert told(heap, tmp_path).headline == "app.py (pid 412) was using 250 MiB."


def test_under_a_shared_limit_the_other_workers_shorten_the_time(tmp_path):
    assert "in about 81 minutes" in told(worker(others=2 * RATE, limit_kind="cgroup"), tmp_path).headline


def test_without_a_limit_no_time_is_told(tmp_path):
    heap = worker(limit_bytes=None, limit_kind=None)
    assert told(heap, tmp_path).headline == "app.py (pid 412) is leaking 1.0 MiB/min."


def test_the_warning_decides_where_the_samples_alone_would_not(tmp_path):
    heap = worker(EVEN * 0.7, lambda seconds: 0, reason="leak")
    assert "is leaking" not in told(heap, tmp_path).headline
    heap.maps["leak"] = WARNING
    story = told(heap, tmp_path)
    assert "is leaking" in story.headline
    assert story.report["suspects"][0]["path"][1] == "PENDING (list)"
    assert story.report["suspects"][0]["growth"]["growing"]


def test_a_warning_does_not_accuse_a_cache_that_the_same_line_feeds(tmp_path):
    heap = worker(reason="leak")
    hold(heap, "FILLED", 24 * MIB, np.linspace(1, 60, 48), ("parse", "forms.py", 41))
    heap.maps["leak"] = WARNING
    suspects = told(heap, tmp_path).report["suspects"]
    assert [each["path"][1] for each in suspects if each["growth"]["growing"]] == ["PENDING (list)"]


@pytest.mark.parametrize(("bound", "is_leak"), [(60, False), (6000, True)])
@pytest.mark.parametrize("reason", ["manual", "leak"])
def test_a_cache_that_is_filling_is_a_leak_only_if_its_bound_comes_too_late(tmp_path, reason, bound, is_leak):
    heap = worker(reason=reason)
    heap.row("bounds", object=heap.pending, bound=bound, length=len(EVEN))
    heap.maps["leak"] = WARNING if reason == "leak" else {}
    story = told(heap, tmp_path)
    assert ("is leaking" in story.headline) == is_leak
    assert any("has a bound" in each for each in story.conclusions) == (reason == "leak" and not is_leak)


def test_a_warning_stands_without_a_holder_unless_its_memory_is_gone(tmp_path):
    heap = worker([], reason="leak")
    heap.maps["leak"] = WARNING | {"bytes": LEAKED}
    assert told(heap, tmp_path).headline.endswith("but has not kept that up.")
    heap.site(heap.stack(("parse", "forms.py", 41)), LEAKED)
    story = told(heap, tmp_path)
    assert "is leaking 1.0 MiB/min" in story.headline
    assert "None of this was growing." not in story.conclusions


@pytest.mark.parametrize("reason", ["manual", "leak"])
def test_the_worker_whose_dump_shows_the_leak_leads_its_folder(tmp_path, reason):
    leaking, larger = worker(reason=reason), worker([], lambda seconds: 12 * MIB, pid=413)
    leaking.maps["leak"] = WARNING if reason == "leak" else {}
    for heap in (leaking, larger):
        heap.write(tmp_path / f"{heap.maps['process']['pid']}{names.DUMP_SUFFIX}")
    assert hprof.load(tmp_path).report()["verdict"].startswith("app.py (pid 412) is leaking")


@pytest.mark.parametrize(
    ("gained", "words"), [(60 * MIB, "in about 3 hours."), (0, "1.0 MiB/min, but has not kept that up.")]
)
def test_the_recorder_file_tells_whether_the_leak_went_on(tmp_path, gained, words):
    size = 250 * MIB + gained
    later = HandmadeHeap(reason="running", time_ns=at(SECONDS + 3600), rss_bytes=size, used_bytes=size)
    later.maps["process"] |= {"limit_bytes": 512 * MIB, "limit_kind": "config"}
    later.site(later.stack(("parse", "forms.py", 41)), LEAKED + gained)
    dump = hprof.Dump(worker().write(tmp_path / "a.hpdump"), later.write(tmp_path / "b.hpdump"))
    assert dump.report()["verdict"].endswith(words)
