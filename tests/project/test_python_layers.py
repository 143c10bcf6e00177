"""Imports go one way, private members stay in their file, and plugins use only what a stranger's could."""

import graphlib
from collections import Counter
from pathlib import Path

import pytest

import hprof
from hprof.config.core import CORE_OPTIONS
from hprof.config.sources import Sources
from hprof.hooks.setup import configure
from sources import sources

ROOT = Path(__file__).parents[2]
# In each package, a file or folder imports only from those after it.
LAYERS = {
    "hprof": "testing __main__ notebook cli report analysis engine hooks labels system config dumpfile "
    "native notice errors imports",
    "hprof.engine": "borrowed autostart profiler lifecycle config_watcher registry "
    "control embedding leaks oom snapshot sampling delivery process context lock own_code",
    "hprof.analysis": "notebook queries account inspection suspects owners rss allocations graph storage",
}
# Reading a dump needs nothing of what runs in a profiled process.
READERS, PROFILING = ("hprof.report", "hprof.analysis", "hprof.dumpfile"), ("hprof.engine",)
MOST_FILES = 15
# Public names of the standard library.
DOCUMENTED = ("_asdict", "_replace", "_fields", "_make", "_exit", "_getframe", "_clear_internal_caches")
DOCUMENTED += ("_get_current_object",)  # and one of Flask

# hprof/__init__.py is the index of the public names. It imports each only when a program asks for it.
CORE = [source for source in sources(ROOT, "hprof/**/*.py") if source.module != "hprof"]
PLUGINS = [
    source
    for source in sources(ROOT, "plugins/*/**/*.py", "contrib/*/**/*.py", "examples/**/*.py")
    if "tests" not in source.path.parts and not source.path.name.startswith("test_")
]


def is_within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def layer_of(name, package):
    return name.split(".")[package.count(".") + 1] if name.startswith(f"{package}.") else None


def upward_imports(files, layers):
    for package, words in layers.items():
        order = words.split()
        for source in files:
            if (own := layer_of(source.module, package)) is None:
                continue
            if own not in order:
                yield f"{source.path} is in no layer of {package}"
                continue
            for name in source.imports():
                if layer_of(name, package) not in (None, "__version__", *order[order.index(own) :]):
                    yield f"{source.path} imports {name}"


def import_cycle(files):
    """The modules of one cycle, or None."""
    modules = {source.module for source in files}
    graph = {}
    for source in files:
        imported = {name if name in modules else name.rpartition(".")[0] for name in source.imports()}
        graph[source.module] = imported - {source.module}  # a package may import its extension modules
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def uses_of_private_members(files, home, class_name):
    """The class's private members, and any private name on something that is called after the class."""
    private = {name for name in home.members_of(class_name) if is_private(name)}
    assert private
    for source in files:
        for line, owner, name in source.attributes():
            is_instance = class_name.lower() in owner.rpartition(".")[2].lower()
            is_member = name in private and owner != "self"
            if source.path != home.path and (is_member or (is_instance and is_private(name))):
                yield f"{source.path}:{line} uses {owner}.{name}"


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_imports_go_down_the_layers():
    assert list(upward_imports(CORE, LAYERS)) == []


def test_the_core_imports_no_plugin_and_readers_import_no_engine():
    assert [
        f"{source.path} imports {name}"
        for source in CORE
        for name in source.imports()
        if name.startswith("hprof_") or (is_within(source.module, *READERS) and is_within(name, *PROFILING))
    ] == []


def test_no_files_import_each_other_in_a_cycle():
    assert import_cycle(CORE) is None


def test_no_other_file_uses_the_profilers_private_members():
    [home] = (source for source in CORE if source.module == "hprof.engine.profiler")
    others = sources(ROOT, "tests/**/*.py", "benchmarks/**/*.py")
    assert list(uses_of_private_members([*CORE, *PLUGINS, *others], home, "Profiler")) == []


def test_the_engine_reads_only_one_option_of_a_plugin():
    keys = {option.key for option in configure(Sources(search=False))[0].options()}
    keys -= {option.key for option in CORE_OPTIONS}
    assert "oom.enabled" in keys
    engine = [source for source in CORE if is_within(source.module, "hprof.engine", "hprof.system")]
    found = [(source.module, key) for source in engine for key in keys & source.texts()]
    assert found == [("hprof.engine.lifecycle", "dump.at_exit")]


def test_plugins_use_only_public_names():
    faults = []
    for source in PLUGINS:
        for name in source.imports():
            if name.startswith("hprof.") and name.removeprefix("hprof.") not in hprof.__all__:
                faults.append(f"{source.path} imports {name}")
        for line, owner, name in source.attributes():
            is_submodule = owner == "hprof" and name not in hprof.__all__ and not name.startswith("__")
            if is_submodule or (is_private(name) and owner not in ("self", "cls") and name not in DOCUMENTED):
                faults.append(f"{source.path}:{line} uses {owner}.{name}")
    assert PLUGINS and faults == []


def test_no_folder_has_too_many_files_to_take_in():
    files = [*CORE, *PLUGINS, *sources(ROOT, "tests/**/*.py", "benchmarks/**/*.py")]
    # The leak cases are data: a program each, which nobody reads as a whole.
    counts = Counter(source.path.parent for source in files if "cases" not in source.path.parts)
    assert {str(folder): count for folder, count in counts.items() if count > MOST_FILES} == {}


def made_up(folder, **files):
    for name, text in files.items():
        path = folder / "top" / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return sources(folder, "top/**/*.py")


@pytest.mark.parametrize(
    "line",
    [
        "import top.high.a",
        "from top.high import a",
        "from top.high.a import name",
        "from ..high.a import name",
        "def later():\n    from top.high import a",
        "if TYPE_CHECKING:\n    from top.high.a import Name",
        "importlib.import_module('top.high.a')",
    ],
)
def test_the_checks_see_every_form_of_import(tmp_path, line):
    layers = {"top": "high low"}
    files = made_up(tmp_path, high__a="from top.low import b", low__b="")
    assert (import_cycle(files), list(upward_imports(files, layers))) == (None, [])
    files = made_up(tmp_path, low__b=line)
    assert set(import_cycle(files)) == {"top.high.a", "top.low.b"}
    assert len(list(upward_imports(files, layers))) == 1


def test_a_folder_that_is_in_no_layer_is_a_fault(tmp_path):
    [fault] = upward_imports(made_up(tmp_path, new__a=""), {"top": "high low"})
    assert "in no layer" in fault


@pytest.mark.parametrize(
    ("line", "faults"),
    [
        ("anything._engine.stop()", 1),
        ("getattr(start(), '_engine')", 1),
        ("self._profiler._added_later", 1),
        ("self._engine, profiler.stop", 0),
    ],
)
def test_the_check_sees_every_form_of_private_use(tmp_path, line, faults):
    home, user = made_up(tmp_path, home="class Profiler:\n    def stop(self): self._engine.stop()", user=line)
    assert len(list(uses_of_private_members([home, user], home, "Profiler"))) == faults
