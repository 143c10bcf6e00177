"""surface.txt has a line for each thing that a program can rely on. Lines are added, and never taken away.

After adding to the surface, run this with HPROF_TEST_ADD_SURFACE=1.
"""

import inspect
import json
import os
import re
from importlib import import_module
from pathlib import Path

import click

import hprof
import hprof_export
import released
import running
from handmade import HandmadeHeap
from hprof import cli, testing
from hprof.config.sources import Sources
from hprof.hooks import specs
from hprof.hooks.setup import configure

PINNED = Path(__file__).with_name("surface.txt")
FIRST_PARTY = {path.name.removeprefix("hprof_") for path in Path(__file__).parents[2].glob("plugins/hprof_*")}
# Classes that programs are handed, and do not make.
HANDED = {
    "Profiler.guard": "hprof.engine.oom.guard:Guard",
    "Profiler.guard.usage()": "hprof.engine.oom.guard:Usage",
    "Profiler.recorder": "hprof.engine.sampling.recorder:Recorder",
    "Profiler.sampler": "hprof.engine.sampling.sampler:Sampler",
    "Profiler.spaces": "hprof.engine.snapshot.spaces:Spaces",
    "Profiler.stack_sampler": "hprof.engine.sampling.stack_sampler:StackSampler",
    "Profiler.tracker": "hprof.engine.sampling.tracker:Tracker",
    "Dump.object()": "hprof.report.dump:Object",
    "Dump.threads()": "hprof.report.dump:Thread",
    "hprof_tester": "hprof.testing:Tester",
}
NOT_MADE_BY_PROGRAMS = {"Dump", "Inspection", "ObjectGraph", "Profiler", "MemoryDump", *HANDED}
# JSON maps whose keys are data.
KEYED_BY_DATA = {"attributes", "counters", "labels"}


def parameters(name, function):
    yield f"{name}()"
    own = [
        each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")
    ]
    for position, each in enumerate(own):
        place = f" at {position}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        yield f"{name}({stars}{each.name}{'' if each.default is each.empty else '=…'}){place}"


def members(name, value):
    if inspect.isfunction(value):
        yield from parameters(name, value)
        return
    yield name
    if not inspect.isclass(value):
        return
    fields = getattr(value, "_fields", ())
    yield from (f"{name}.{field} at {position}" for position, field in enumerate(fields))
    if inspect.isfunction(value.__init__) and name not in NOT_MADE_BY_PROGRAMS:
        yield from parameters(name, value.__init__)
    assigned = re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(value))
    for member in {*vars(value), *inspect.get_annotations(value), *assigned} - {*fields}:
        if not member.startswith("_") or member == "__enter__":
            yield from members(f"{name}.{member}", getattr(value, member, None))


def python_api():
    for name in hprof.__all__:
        yield from members(name, getattr(hprof, name))
    for name, home in HANDED.items():
        module, _, attribute = home.partition(":")
        yield from members(name, getattr(import_module(module), attribute))
    for name in hprof_export.__all__:
        yield from members(f"hprof_export.{name}", getattr(hprof_export, name))
    yield from (f"testing.{name}" for name in testing.__all__)


def hooks():
    for name, function in vars(specs).items():
        if name.startswith("hprof_"):
            yield from parameters(name, function)


def flags():
    for name in cli._own_commands():
        yield name
        for each in import_module(f"hprof.cli.{name}").command.params:
            if isinstance(each, click.Option):
                yield from (f"{name} {flag}" for flag in (*each.opts, *each.secondary_opts))


def config():
    others = [plugin.name for plugin in configure(Sources(search=False))[0].states()]
    plugins, _ = configure(Sources(settings={"plugins.disable": {*others} - FIRST_PARTY}, search=False), True)
    for option in plugins.options():
        yield f"{option.key}: {option.kind}"
        yield from (f"{option.key} = {word}" for word in option.words)
    yield from (f"plugin {name}" for name in plugins.active())
    yield from (f"format {exporter.name}" for exporter in plugins.collect("hprof_exporters"))


def keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in (*KEYED_BY_DATA, "children"):  # a child is like its parent
                yield from keys(f"{path}.{key}", item)


def json_keys(folder):
    old, new, recorder = (
        released.unpack(f"v1{end}", folder) for end in ("-full.hpdump", "-oom.hpdump", ".hprec")
    )
    (crashed := folder / "crashed").mkdir()  # the released files tell of no death
    heap = HandmadeHeap(reason="exit", uncaught="MemoryError")
    heap.site(heap.stack(("work", "app.py", 3)), 50 << 20)
    heap.maps["spaces"] = {  # nor do they call for any advice
        "rss_bytes": 64 << 20,
        "measured": [
            {"path": "malloc/main heap", "resident_bytes": 20 << 20, "fragmentation_bytes": 20 << 20}
        ],
        "malloc_heaps": [[0, 20 << 20, 20 << 20, 0]],
    }
    heap.write(crashed / "died.hpdump")
    for command, *arguments in (
        *(("report", path) for path in (old, new, recorder)),
        ("report", folder),
        ("report", crashed),
        ("diff", old, new),
        ("why", new, "Profile"),
        ("plugins",),
    ):
        yield from keys(command, json.loads(running.hprof(folder, command, *arguments, "--json").stdout))
    yield from keys("config.KEY", json.loads(running.hprof(folder, "config", "--json").stdout)["output_dir"])


def test_the_surface_is_pinned(tmp_path):
    parts = {
        "python": python_api(),
        "hook": hooks(),
        "flag": flags(),
        "config": config(),
        "json": json_keys(tmp_path),
    }
    present = {f"{kind} {line}" for kind, lines in parts.items() for line in lines}
    pinned = set(PINNED.read_text(encoding="utf-8").splitlines())
    assert sorted(pinned - present) == [], "a release has these, so they must keep working"
    if os.environ.get("HPROF_TEST_ADD_SURFACE"):
        PINNED.write_text("".join(f"{line}\n" for line in sorted(present)), encoding="utf-8")
    else:
        assert sorted(present - pinned) == [], "these are new: make them private, or pin them for good"
