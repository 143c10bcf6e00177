"""Imports go one way, and plugins use only what a stranger's plugin could."""

import ast
from pathlib import Path

import pytest

import hprof

ROOT = Path(__file__).parents[2]
LAYERS = ["testing", "cli", "report", "analysis", "engine", "hooks", "config", "dumpfile", "native"]
SHARED = ["notice", "errors"]
READERS = ["report", "analysis", "dumpfile"]
CORE = sorted(path for path in (ROOT / "hprof").rglob("*.py") if path.parent.name != "hprof")
PLUGINS = sorted(
    path
    for pattern in ("plugins/*/**/*.py", "contrib/*/**/*.py", "examples/**/*.py")
    for path in ROOT.glob(pattern)
    if not {"tests", "build"} & set(path.relative_to(ROOT).parts) and not path.name.startswith("test_")
)


def relative(path):
    return str(path.relative_to(ROOT))


def running_nodes(node):
    """All nodes but those under `if TYPE_CHECKING`."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        children = node.orelse
    else:
        children = ast.iter_child_nodes(node)
    for child in children:
        yield child
        yield from running_nodes(child)


def imported(nodes, package=""):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def upward_imports(path):
    parts = path.relative_to(ROOT).parts
    allowed = {*LAYERS[LAYERS.index(parts[1]) :], *SHARED, "__version__"}
    if parts[1] in READERS:
        allowed.discard("engine")
    for name in imported(running_nodes(ast.parse(path.read_text())), ".".join(parts[:-1])):
        top, second, *_ = [*name.split("."), "errors"]
        if top.startswith("hprof_") or (top == "hprof" and second not in allowed):
            yield f"{relative(path)} imports {name}"


def private_uses(path):
    tree = ast.parse(path.read_text())
    for name in imported(ast.walk(tree)):
        if name.startswith("hprof.") and name.removeprefix("hprof.") not in hprof.__all__:
            yield f"{relative(path)} imports {name}"
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute) or node.attr.startswith("__"):
            continue
        owner = ast.unparse(node.value)
        is_submodule = owner == "hprof" and node.attr not in hprof.__all__
        is_documented = node.attr in ("_asdict", "_replace", "_fields", "_make", "_exit", "_getframe")
        if is_submodule or (node.attr.startswith("_") and owner not in ("self", "cls") and not is_documented):
            yield f"{relative(path)}:{node.lineno} uses {owner}.{node.attr}"


@pytest.mark.parametrize(
    ("paths", "faults"), [(CORE, upward_imports), (PLUGINS, private_uses)], ids=["core", "plugins"]
)
def test_no_file_reaches_past_its_layer(paths, faults):
    assert paths
    assert [fault for path in paths for fault in faults(path)] == []
