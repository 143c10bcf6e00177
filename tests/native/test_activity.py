import hprof
from handmade import START_NS, HandmadeHeap
from running import hprof as command

MIB, SECOND = 1 << 20, 10**9


def test_growth_goes_to_what_ran_meanwhile(tmp_path):
    heap = HandmadeHeap(time_ns=START_NS + 3 * SECOND, rss_bytes=90 * MIB)
    for second, rss in enumerate((10, 10, 110)):
        heap.row("timeline", time_ns=START_NS + second * SECOND, rss_bytes=rss * MIB)
    looks = (
        [("compute", 0, 0)] * 6 + [("load", 1, 0)] * 3 + [("parse", 1, 1), ("sleep", 1, 3), ("save", 2, 0)]
    )
    for function, second, state in looks:
        stack = heap.stack((function, "app.py", len(function)))
        heap.row("samples", kind=2, time_ns=START_NS + second * SECOND + 5, stack=stack, state=state)
    path = heap.write(tmp_path / "app.hpdump")

    found = [
        (each["location"]["function"], each["state"], each["samples"], each["grown_bytes"] / MIB)
        for each in hprof.load(path).report()["activity"]
    ]
    assert found[:3] == [("load", "python", 3, 75), ("parse", "native", 1, 25), ("compute", "python", 6, 0)]
    assert sorted(found[3:]) == [("save", "python", 1, 0), ("sleep", "waiting", 1, 0)]
    section = command(tmp_path, "report", path).stdout.partition("What ran while memory grew\n")[2]
    assert section.splitlines()[1].split()[:5] == ["75", "MiB", "27%", "app.py:4", "in"]
    assert "sleep" not in section
