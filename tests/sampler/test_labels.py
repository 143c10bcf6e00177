"""`hprof.label`: which allocations get a label, and that it reaches every kind of file and view."""

import json
import pickle
import signal
import sys
from pathlib import Path

import pytest

import hprof
import running
from builds import FREE_THREADED

RULES = {
    "before the start": ["early=1"],
    "nested": ["a=1 b=3 c=4", "a=1 b=2", ""],
    "native": ["a=native"],
    "many variables": ["a=crowded", "", "a=crowded"],
    "threads": ["a=thread" * FREE_THREADED, "a=thread" * FREE_THREADED, "a=thread"],
    "threads inherit": [FREE_THREADED],
    "tasks": ["a=shared b=x", "a=shared b=y", "a=ended"],
    "async": ["a=coroutine", "a=stream", "", "a=stream"],
    "generator": ["", "a=generator b=inside", "sent", "a=generator", "result"],
    "recursion": ["a=method b=outer", "b=outer"],
    "too deep": ["a=0 b=outer", ""],
    "left in another context": ["a=here"],
    "kinds": [True, True, True, "(depth: int)"],
    "odd text": [r"a=x\x00\n\ud800é b=" + "y" * 199 + "…"],
    "tracked": [True],
    "too many": ["page=new user=(other)", "user=(other)", "(other)=(other)"],
}

SHOP = """
import os, hprof
PENDING = []

def parse(size):
    return b"x" * size

def serve(endpoint, count, into=PENDING):
    with hprof.label(endpoint=endpoint):
        for _ in range(count):
            into.append(parse(100_000))

def open_shop():
    for endpoint, count in ("POST /quote", 160), ("GET /", 40):
        serve(endpoint, count)
"""


def shares(suspect):
    return {each["value"]: round(each["bytes"] / suspect["retained_bytes"], 1) for each in suspect["labels"]}


def killed(folder, source, start="{'sampling.interval': 4096}"):
    source = f"{SHOP}hprof.start({start})\n{source}\nhprof.current().flush()\nos.kill(os.getpid(), 9)"
    assert running.python(folder, source, status=-signal.SIGKILL).stderr == ""
    return hprof.load(next(folder.glob("hprof-dumps/*.hprec")))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    recorder = killed(folder, "open_shop(); hprof.snapshot('shop.hpdump')")
    return {"recorder": recorder, "dump": hprof.load(folder / "shop.hpdump")}


def test_which_allocations_get_a_label(tmp_path):
    done = running.run([sys.executable, Path(__file__).with_name("programs") / "label_rules.py"], tmp_path)
    assert (json.loads(done.stdout), done.stderr) == (RULES, "")


def test_wrong_input():
    with pytest.raises(TypeError, match="the label user takes a str or an int, not list"):
        hprof.label(user=[])
    for key in "", "a=b", "a\n", "k" * 65:
        with pytest.raises(ValueError, match="a label's key has 1 to 64 printable characters"):
            hprof.label(**{key: "value"})
    with pytest.raises(TypeError, match="decorates a function"):
        hprof.label(user=1)(dict)


@pytest.mark.parametrize("core", ["", "sys.modules['hprof.native._core'] = None"])
def test_it_needs_no_profiler_and_no_core(tmp_path, core):
    source = f"""
    import sys, hprof
    {core}
    with hprof.label(a="b"):
        print(list(hprof.label(c="d")(lambda: (yield 1))()), "hprof.engine" in sys.modules)
    """
    assert running.python(tmp_path, source).stdout == "[1] False\n"


@pytest.mark.parametrize("kind", ["dump", "recorder"])
def test_a_suspect_has_labels_and_they_filter(shop, kind):
    dump = shop[kind]
    assert shares(dump.report()["suspects"][0]) == {"POST /quote": 0.8, "GET /": 0.2}
    assert dump.sites()[0].labels[0] == ((("endpoint", "POST /quote"),), pytest.approx(16e6, rel=0.01))
    assert dump.sites(labels={"endpoint": "GET /"})[0].live_bytes == pytest.approx(4e6, rel=0.01)
    both = dump.sites(labels={"endpoint": ["GET /", "POST /quote"]})
    assert both[0].live_bytes == pytest.approx(20e6, rel=0.01)
    assert dump.sites(labels={"endpoint": "GET /", "user": 1}) == []
    assert shares(dump.report(labels={"endpoint": "GET /"})["suspects"][0])["GET /"] == 0.2


def test_the_text_and_the_page_say_during(shop, tmp_path):
    path, words = shop["dump"].path, "POST /quote (80%), GET / (20%)"
    text = running.hprof(tmp_path, "report", path, "--label", "endpoint=GET /").stdout
    assert f"    during     {words}\n" in text
    assert "The filter (endpoint GET /)" in text
    running.hprof(tmp_path, "report", path, "--html", "page.html")
    assert words in (tmp_path / "page.html").read_text()
    refused = running.hprof(tmp_path, "report", path, "--label", "GET /", status=None)
    assert refused.returncode and "expected a key and a value" in refused.stderr


def test_a_wrong_filter(shop):
    for wrong in "endpoint=GET /", {"endpoint": None}, {1: "a"}:
        with pytest.raises(hprof.Error, match="takes a dict of keys and their values"):
            shop["dump"].sites(labels=wrong)


def test_a_peak_that_is_over_has_its_own_labels(tmp_path):
    source = """
for endpoint, count, into in ("GET /", 100, PENDING), ("POST /export", 600, []):
    serve(endpoint, count, into)
del into
"""
    suspects = killed(tmp_path, source, "{'sampling.interval': 4096, 'plugins.disable': ['dump']}").report()[
        "suspects"
    ]
    assert shares(next(each for each in suspects if each["when"] == "peak")) == {"POST /export": 1}


def test_memory_from_before_the_sampling_has_no_label(tmp_path):
    source = "serve('GET /', 200); hprof.start({'sampling.interval': 4096}); serve('POST /quote', 50)"
    running.python(tmp_path, f"{SHOP}{source}; hprof.snapshot('late.hpdump')")
    assert shares(hprof.load(tmp_path / "late.hpdump").report()["suspects"][0]) == {"POST /quote": 0.2}


def test_many_labels_cost_a_small_recorder_no_line(tmp_path):
    source = """
for line in range(60):
    exec(f"def keep{line}(): PENDING.append(bytes(2000))")
    for user in range(100):
        with hprof.label(user=f"{user:100}"):
            globals()[f"keep{line}"]()
open_shop()
"""
    recorder = killed(tmp_path, source, "{'sampling.interval': 4096, 'disk_budget': '2MiB'}")
    assert Path(recorder.path).stat().st_size <= 256 << 10
    functions = {frame.function for site in recorder.sites() if site.live_bytes for frame in site.stack}
    assert functions >= {f"keep{line}" for line in range(60)}
    assert shares(recorder.report()["suspects"][0]) == {"POST /quote": 0.8, "GET /": 0.2}


def test_an_out_of_memory_dump_has_labels(tmp_path):
    source = """
profiler = hprof.start({"plugins.disable": ["dump"]})
profiler.guard.arm(limit=profiler.guard.usage().rss_bytes + (100 << 20), action="raise")
try:
    serve("POST /quote", 3000)
except MemoryError:
    os._exit(0)
"""
    running.python(tmp_path, SHOP + source)
    (dump,) = tmp_path.glob("hprof-dumps/*.hpdump")
    assert shares(hprof.load(dump).report()["suspects"][0]) == {"POST /quote": 1}


def test_the_plugin_imports_no_framework_and_declines_one_that_it_does_not_know(tmp_path):
    (tmp_path / "starlette").mkdir()
    (tmp_path / "starlette/__init__.py").touch()
    routing = "class Route:\n    async def handle(self, scope, receive, send, more=None): pass"
    running.script(tmp_path, routing, "starlette/routing.py")
    source = """
    import sys, hprof
    finders, unwanted = sys.meta_path.copy(), ("starlette", "hprof.labels", "hprof_frameworks.")
    with hprof.start():
        print([name for name in sys.modules if name.startswith(unwanted)])
        from starlette import routing
        print(hasattr(routing.Route.handle, "__wrapped__"), type(routing.__spec__.loader).__name__)
    print(sys.meta_path == finders)
    """
    done = running.python(tmp_path, source)
    assert (done.stdout, done.stderr) == ("[]\nFalse SourceFileLoader\nTrue\n", "")


def test_the_collector_may_close_a_generator_while_the_program_sets_a_variable(tmp_path):
    source = """
    import contextvars, gc, hprof
    variables = [contextvars.ContextVar(str(n)) for n in range(8)]

    @hprof.label(a="b")
    def rows():
        yield

    def work(turn):
        for each in variables:
            each.set([0])
        gc.collect(0)
        cycle = [rows()]
        next(cycle[0])
        cycle.append(cycle)
        copy = contextvars.copy_context()
        variables[0].set([0])
        del cycle
        gc.set_threshold(gc.get_count()[0] + turn)
        for each in variables:
            each.set([turn])
        gc.set_threshold(700)
        for variable, value in contextvars.copy_context().items():
            assert variable.get() is value
        assert [each.get() for each in variables] == [[turn]] * 8

    for turn in range(32):
        contextvars.Context().run(work, turn)
    """
    assert running.python(tmp_path, source, env={"PYTHONMALLOC": "debug"}).stderr == ""


def test_a_pickled_label_keeps_its_text_in_another_process(tmp_path):
    source = """
    import pickle, sys, hprof
    hprof.label(takes="the first number")
    with hprof.start() as profiler, pickle.loads(bytes.fromhex(sys.argv[1])):
        block = b"x" * (16 << 20)
        print(*(each.labels for each in profiler.sampler.samples() if each.size > len(block)))
    """
    pickled = pickle.dumps(hprof.label(stage="load", part=1)).hex()
    assert running.python(tmp_path, source, pickled).stdout == "(('part', '1'), ('stage', 'load'))\n"


def test_an_import_hook_ahead_of_the_plugin_is_asked_once(tmp_path):
    (tmp_path / "starlette").mkdir()
    (tmp_path / "starlette/__init__.py").touch()
    (tmp_path / "starlette/routing.py").touch()
    source = """
    import sys, hprof

    class Tracer:
        def find_spec(name, path, target=None):
            if name == "starlette.routing":
                print("asked")
                return next(filter(None, (each.find_spec(name, path) for each in sys.meta_path[1:])))

    with hprof.start():
        sys.meta_path.insert(0, Tracer)
        import starlette.routing
    """
    assert running.python(tmp_path, source).stdout == "asked\n"
