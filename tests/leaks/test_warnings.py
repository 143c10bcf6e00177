"""The plugin in real processes. Each leaks until it is told so, however slow the machine is."""

import json
import os
import re
import textwrap

import pytest

import hprof
import running
from hprof.engine.leaks.own_frames import OwnFrames
from hprof_leaks.detector import Leak
from hprof_leaks.wording import sentence

PRELUDE = """
import functools, json, os, sys, time
import hprof

told, KEPT = [], []

class Listener:
    @hprof.hookimpl
    def hprof_leak(self, event):
        told.append(event)

def parse(body):
    return json.loads(body)

def serve(request, windows=float("inf")):
    "It allocates 400 KiB in a window."
    while not told and (windows := windows - 1) >= 0:
        for _ in range(100):
            request()
        time.sleep(0.03)

def leak():
    if len(KEPT) < 20_000:
        KEPT.append(parse('"' + "x" * 4000 + '"'))

def tell():
    os.write(1, json.dumps({**told[0]._asdict(), "pid": os.getpid()}).encode() + b"\\n")

profiler = hprof.start({"leaks.window": "30ms", "oom.limit": "1GiB"})
profiler.add_plugin(Listener())
"""


def run(folder, source):
    done = running.python(folder, PRELUDE + textwrap.dedent(source))
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.splitlines()


def test_forked_workers_each_tell_of_their_own_leak_and_leave_a_dump(tmp_path):
    events, lines = run(
        tmp_path,
        """
        profiler.configure({"leaks.window": "1h"})
        INHERITED = [parse('"' + "y" * 4000 + '"') for _ in range(8000)]
        profiler.configure({"leaks.window": "30ms"})
        time.sleep(0.1)
        for _ in range(2):
            if os.fork() == 0:
                with hprof.label(endpoint="POST /quote"):
                    serve(leak)
                tell()
                os._exit(0)
        assert [os.wait()[1], os.wait()[1], told] == [0, 0, []]
        """,
    )
    assert len(events) == 2
    for event in events:
        line = next(line for line in lines if f"(pid {event['pid']})" in line)
        assert re.fullmatch(
            r"hprof: program.py \(pid \d+\) is leaking \S+ .iB/min at program.py:13 in parse "
            r"during POST /quote, and will reach its 1 GiB limit in about \d+ \w+\. "
            f"To see what keeps it, run: hprof report {re.escape(event['dump_path'])}",
            line,
        )
        assert event["labels"] == {"endpoint": "POST /quote"}
        assert "leak" in [function for function, *_ in event["stack"]]
        assert 800 << 20 < event["bytes_per_second"] * event["seconds_to_limit"] < 1 << 30
        dump = hprof.load(event["dump_path"])
        assert dump.complete and dump.has_graph and dump.process["pid"] == event["pid"]
        assert dump.record("leak")["function"] == "parse"
        assert dump.record("leak")["bytes"] < 25 << 20  # none of the 31 MiB that it inherited


@pytest.mark.parametrize(
    "lack",
    [
        '{"oom.limit": int(profiler.guard.usage().rss_bytes * 1.4), "oom.max_dumps": 0}',
        '{"disk_budget": "300KiB"}',
    ],
    ids=["memory", "disk"],
)
def test_without_room_there_is_a_warning_and_no_dump(tmp_path, lack):
    [event], lines = run(tmp_path, f"profiler.configure({lack})\nserve(leak)\ntell()")
    assert event["dump_path"] is None
    assert sum(" is leaking " in line for line in lines) == 1
    assert any(line.endswith(f"run: hprof snapshot {event['pid']}") for line in lines)
    assert not list(tmp_path.glob("hprof-dumps/*.hpdump"))


def test_a_filling_lru_cache_is_let_be_and_the_options_are_followed(tmp_path):
    [event], _ = run(
        tmp_path,
        """
        class Pages:
            @staticmethod
            @functools.lru_cache(maxsize=4000)
            def render(number):
                return parse('"' + "x" * 4000 + '"')

        numbers = iter(range(10**6))
        serve(lambda: Pages.render(next(numbers)), windows=39)
        assert not told
        profiler.configure({"leaks.enabled": False, "dump.sync": True})
        serve(leak, windows=35)
        assert not told
        KEPT.clear()
        Pages.render.cache_clear()
        profiler.configure({"leaks.enabled": True})
        serve(leak)
        tell()
        """,
    )
    assert event["dump_path"] is None  # it would have stopped the program


def test_names_that_only_the_cache_of_attributes_keeps_are_no_survivors(tmp_path):
    """Each decoder looks up its attributes by names that it has just made, as in every task of Celery."""
    [functions], _ = run(
        tmp_path,
        """
        def functions_of(samples):
            return sorted({sample.stack[0].function for sample in samples})

        profiler.configure({"leaks.enabled": False, "sampling.interval": "128KiB"})
        KEPT.append(b"x" * 2**20)
        while "JSONDecoder.__init__" not in functions_of(profiler.sampler.samples()):
            for _ in range(20_000):
                json.loads("1", object_hook=dict)
        profiler.leaks.watch(0.01, 0, lambda changed, gone, allocated: told.append(changed))
        while not told:
            time.sleep(0.01)
        # Without a GIL, the thread that made the names frees them, a moment after the look.
        print(json.dumps(functions_of(profiler.sampler.samples() if "t" in sys.abiflags else told[0])))
        """,
    )
    assert "<module>" in functions and "JSONDecoder.__init__" not in functions


def test_no_python_runs_for_a_worker_until_it_keeps_something_itself(tmp_path):
    running.python(
        tmp_path,
        """
        import os, time
        import hprof

        profiler, looks = hprof.start({"leaks.enabled": False}), []
        INHERITED = [bytes(4000) for _ in range(5000)]
        profiler.sampler.start(1024)
        profiler.leaks.watch(0.01, 1 << 20, lambda new, gone, _: looks.append((os.getpid(), new, gone)))

        def own_looks():
            return [(new, gone) for pid, new, gone in looks if pid == os.getpid()]

        if os.fork() == 0:
            time.sleep(0.2)
            assert not own_looks()
            profiler.counters()  # so that the pump need not wait for the child to come of age
            kept = [bytes(4000) for _ in range(5000)]
            while sum(each.size * each.weight for new, _ in own_looks() for each in new) < 12 << 20:
                time.sleep(0.01)
            ids = {each.id for new, _ in own_looks() for each in new if each.size > 4000}
            assert len(ids) < 400, "close samples are thinned"
            del kept
            while not ids <= {each for _, gone in own_looks() for each in gone}:
                time.sleep(0.01)
            os._exit(0)
        assert os.wait()[1] == 0
        """,
    )


@pytest.mark.parametrize(
    ("files", "facts", "own"),
    [
        ("/lib/json.py /app/a.py /s/flask/app.py /app/b.py", {}, "/app/a.py /app/b.py"),
        (
            "/s/yaml/x.py /s/shop/a.py /s/flask/app.py /app/w.py",
            {"application": {"told": ["shop"]}},
            "/s/shop/a.py /app/w.py",
        ),
        ("/s/yaml/x.py /s/shop/a.py /s/flask/app.py", {}, "/s/shop/a.py"),
        ("/app/vendor/x.py /app/shop/a.py", {"my_code": ["shop"]}, "/app/shop/a.py"),
        ("/lib/json.py /s/flask/app.py", {}, "/s/flask/app.py"),
    ],
)
def test_the_line_is_the_users_and_not_a_librarys(files, facts, own):
    def frames(text):
        return tuple(hprof.Frame("f", file.replace("/s/", "/v/site-packages/"), 1) for file in text.split())

    process = {"program": "gunicorn", "library_paths": ["/lib"], "my_code": [], "application": {}} | facts
    assert OwnFrames(process).of((hprof.Frame("malloc", "libc.so", 0, True), *frames(files))) == frames(own)


@pytest.mark.parametrize(
    ("seconds", "limit", "words"),
    [
        (None, (None, None), ""),
        (7000, (512 << 20, "cgroup"), ", and will reach its 512 MiB limit in about 2 hours"),
        (10**6, (16 << 30, "machine"), ", and will reach the machine's 16 GiB limit in about 12 days"),
        (0, (512 << 20, "config"), ", and is at its 512 MiB limit"),
    ],
)
def test_the_line_is_one_line_and_claims_only_a_limit_that_there_is(seconds, limit, words):
    event = hprof.LeakEvent(100.0, seconds, (), {"tenant": "a\nb"}, "/my dumps/x.hpdump")
    leak = Leak(event, hprof.Frame("parse", "/v/site-packages/shop/forms.py", 41), 9 << 20, 600, False)
    assert sentence(leak, "shop", *limit) == (
        f"shop (pid {os.getpid()}) is leaking 352 KiB/h at shop/forms.py:41 in parse "
        f"during tenant=a\\nb{words}. To see what keeps it, run: hprof report '/my dumps/x.hpdump'"
    )
