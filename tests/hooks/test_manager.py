import json
import time

import pytest

import hprof
import running
from hprof.hooks.manager import PluginManager


class Listener:
    def __init__(self):
        self.batches = []

    @hprof.hookimpl
    def hprof_allocation(self, events):
        self.batches.append(events)
        return "ignored"

    @hprof.hookimpl
    def hprof_start(self):
        return "listener"


@pytest.fixture
def plugins():
    manager = PluginManager()
    manager.counts = {}
    manager.count = lambda name, amount: manager.counts.update({name: manager.counts.get(name, 0) + amount})
    return manager


@pytest.mark.parametrize("error", [ValueError("two\nlines"), SystemExit(3), RecursionError()])
def test_a_plugin_that_raises_is_named_once_and_the_others_go_on(plugins, capsys, error):
    class Faulty:
        @hprof.hookimpl
        def hprof_allocation(self):
            raise error

    first, last, stopped = Listener(), Listener(), []
    plugins.on_set_aside = stopped.append
    for plugin in (first, Faulty(), last):
        plugins.add(plugin)
    for batch in ([1], [2]):
        plugins.call("hprof_allocation", events=batch)
    assert first.batches == last.batches == [[1], [2]]
    assert stopped == ["Faulty"]
    [line] = capsys.readouterr().err.splitlines()
    assert f"plugin Faulty is set aside: it raised in hprof_allocation: {type(error).__name__}" in line


def test_a_slow_plugin_loses_counted_batches(plugins, capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    class Slow(Listener):
        @hprof.hookimpl
        def hprof_allocation(self, events):
            self.batches.append(events)
            now[0] += 0.5

    quick, slow = Listener(), Slow()
    plugins.add(quick)
    plugins.add(slow)
    for _ in range(5):
        plugins.call("hprof_allocation", events=[1, 2])
    assert (len(quick.batches), len(slow.batches)) == (5, 2)
    assert plugins.counts == {"plugins.Slow.dropped_batches": 3, "plugins.Slow.dropped_events": 6}
    now[0] += 60
    plugins.call("hprof_allocation", events=[3])
    assert slow.batches[-1] == [3]
    assert capsys.readouterr().err.count("too slow") == 1


def test_wrappers_see_results_and_a_failing_one_changes_nothing(plugins):
    class Doubling:
        @hprof.hookimpl(wrapper=True)
        def hprof_start(self):
            return (yield) * 2

    class Failing:
        @hprof.hookimpl(wrapper=True)
        def hprof_start(self):
            yield
            raise ValueError

    for plugin in (Listener, Doubling, Failing):
        plugins.add(plugin)
    assert plugins.call("hprof_start", profiler=None) == ["listener", "listener"]
    assert plugins.active() == ["Listener", "Doubling"]


class Misspelt:
    @hprof.hookimpl
    def hprof_alocation(self):
        pass


class WrongArgument:
    @hprof.hookimpl
    def hprof_free(self, event):
        pass


class WrongDefault:
    @hprof.hookimpl
    def hprof_options(self):
        yield hprof.Option("mine.size", "size", "big")


class TakenKey:
    @hprof.hookimpl
    def hprof_options(self):
        return [hprof.Option("output_dir", "text", "")]


@pytest.mark.parametrize(
    ("plugin", "complaint"),
    [
        (Misspelt, "did you mean hprof_allocation"),
        (WrongArgument, "event"),
        (WrongDefault, "mine.size has a wrong default"),
        (TakenKey, "output_dir is declared twice"),
    ],
)
def test_a_wrong_plugin_is_refused_and_leaves_nothing_behind(plugins, plugin, complaint):
    with pytest.raises(hprof.Error, match=complaint):
        plugins.add(plugin, "mine")
    assert plugins.add(Listener(), "mine") == "mine"


def test_plugins_come_and_go(plugins):
    listener = Listener()
    plugins.add(listener)
    with pytest.raises(hprof.Error, match="added already"):
        plugins.add(listener)
    assert plugins.implements("hprof_allocation")
    plugins.remove(listener)
    assert not plugins.implements("hprof_allocation")
    with pytest.raises(hprof.Error, match="no active plugin"):
        plugins.remove("Listener")


def install(folder, name, source):
    metadata = folder / f"{name}-1.2.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (metadata / "entry_points.txt").write_text(f"[console_scripts]\nx = y:z\n\n[hprof]\n{name} = {name}\n")
    running.script(folder, source, f"{name}.py")


def test_installed_plugins_are_listed_and_add_commands(tmp_path):
    install(tmp_path, "broken", "import no_such_module")
    install(tmp_path, "unwanted", "raise SystemExit('must not be imported')")
    install(
        tmp_path,
        "greeter",
        """
        import hprof

        @hprof.hookimpl
        def hprof_commands():
            import click
            return [click.Command("greet", callback=lambda: print("hello"))]
        """,
    )
    (tmp_path / "hprof.toml").write_text('plugins.disable = ["unwanted"]\nunwanted.anything = 1')
    env = {"PYTHONPATH": tmp_path}
    listed = running.hprof(tmp_path, "plugins", "--json", env=env)
    rows = {row["name"]: row for row in json.loads(listed.stdout)}
    assert [rows[name]["state"] for name in ("broken", "unwanted", "greeter", "oom")] == [
        "failed",
        "disabled",
        "active",
        "active",
    ]
    assert (rows["greeter"]["version"], rows["greeter"]["hooks"]) == ("1.2", ["hprof_commands"])
    assert listed.stderr.count("\n") == 1
    assert "no_such_module" in rows["broken"]["error"]
    assert "greeter (greeter)" in running.hprof(tmp_path, "plugins", env=env).stdout
    assert running.hprof(tmp_path, "greet", env=env).stdout == "hello\n"
    assert "did you mean greet?" in running.hprof(tmp_path, "gret", env=env, status=2).stderr
