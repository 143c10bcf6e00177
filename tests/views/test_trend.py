"""What `hprof top` makes of a process's answers."""

from hprof.analysis.queries.outlook import seconds_to_limits
from hprof.analysis.queries.trend import Trend

MIB = 1 << 20


def status(second, used, unlisted=0, freed=0, **lines):
    process = {"program": "app.py", "time_ns": second * 10**9, "library_paths": ["/lib"]}
    library = {"function": "loads", "file": "/lib/json.py", "line": 9, "native": False}
    sites = [
        {
            "stack": [library, {"function": name, "file": "app.py", "line": 1, "native": False}],
            "live_bytes": live,
            "live_error": round((live * MIB / 2) ** 0.5),
            "allocated_bytes": live + freed,
        }
        for name, live in lines.items()
    ]
    return {
        "process": process | {"rss_bytes": used, "used_bytes": used, "limit_bytes": 1000 * MIB},
        "sites": sites,
        "live_bytes": sum(lines.values()) + unlisted,
    }


def growth(trend):
    return {line.location.function: line.growth for line in trend.lines()}


def test_growth_is_of_the_users_line_over_the_last_half_minute():
    trend = Trend()
    for second in range(101):
        trend.add(
            status(second, (100 + 2 * second) * MIB, startup=min(second, 10) * 9 * MIB, leak=second * MIB)
        )
    assert growth(trend) == {"startup": 0, "leak": MIB}
    assert (trend.growth, trend.seconds_left) == (2 * MIB, 350)


def test_one_answer_shows_no_growth_and_a_long_silence_still_does():
    trend = Trend()
    trend.add(status(0, 100 * MIB, leak=MIB))
    assert (growth(trend), trend.seconds_left) == ({"leak": 0}, None)
    trend.add(status(100, 100 * MIB, leak=101 * MIB))
    assert growth(trend) == {"leak": MIB}


def test_a_line_that_only_now_makes_the_list_has_not_grown_from_nothing():
    trend = Trend()
    trend.add(status(0, 100 * MIB, unlisted=50 * MIB, large=9 * MIB, least=5 * MIB))
    trend.add(status(1, 100 * MIB, unlisted=50 * MIB, large=9 * MIB, newcomer=6 * MIB))
    assert growth(trend) == {"large": 0, "newcomer": MIB}


def test_a_full_cache_does_not_grow_by_chance_and_a_leak_among_temporaries_does():
    trend = Trend()
    trend.add(status(0, 100 * MIB, cache=24 * MIB, leak=24 * MIB))
    trend.add(status(10, 100 * MIB, freed=500 * MIB, cache=29 * MIB, leak=64 * MIB))
    assert growth(trend) == {"leak": 4 * MIB, "cache": 0}


def test_the_order_is_by_growth_or_by_size():
    trend = Trend()
    trend.add(status(0, 100 * MIB, large=90 * MIB, leak=MIB))
    trend.add(status(1, 100 * MIB, large=90 * MIB, leak=2 * MIB))
    assert [line.location.function for line in trend.lines()] == ["leak", "large"]
    assert [line.location.function for line in trend.lines(by_growth=False)] == ["large", "leak"]


def test_the_lines_of_an_installed_application_are_its_own():
    files = ("/e/site-packages/lib.py", "/e/site-packages/shop/a.py", "/e/bin/shop")
    stack = [{"function": "work", "file": file, "line": 1} for file in files]
    process = {"program": "shop", "time_ns": 1, "rss_bytes": 9, "used_bytes": 9}
    process["application"] = {"launcher": True, "entry": ["shop"]}
    site = {"stack": stack, "live_bytes": 9, "live_error": 0, "allocated_bytes": 9}
    (trend := Trend()).add({"process": process, "sites": [site], "live_bytes": 9})
    assert [line.location.file for line in trend.lines()] == [files[1]]


def test_one_sample_in_the_window_is_no_forecast():
    trend = Trend()
    trend.add(status(0, 100 * MIB, request=MIB))
    trend.add(status(1, 101 * MIB, request=2 * MIB))
    assert (trend.seconds_left, trend.lines()[0].is_telling) == (None, False)


def test_workers_fill_a_container_together_and_a_limit_of_their_own_alone():
    def times(kind):
        facts = {"limit_kind": kind, "limit_bytes": 1000, "used_bytes": 400}
        return seconds_to_limits([(dict(facts), rate) for rate in (0, 1, 2)])

    assert (times("cgroup"), times("config")) == ([None, 200, 200], [None, 600, 300])
