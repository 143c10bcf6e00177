"""Reads what Python source imports and touches, without running it."""

import ast
from pathlib import Path


class Source:
    """One file of a tree. `module` is its dotted name, and a package's is that of its `__init__.py`."""

    def __init__(self, root, path):
        self.path = Path(path).relative_to(root)
        self.package = ".".join(self.path.parts[:-1])
        self.module = self.package if self.path.stem == "__init__" else f"{self.package}.{self.path.stem}"
        self.nodes = list(ast.walk(ast.parse(Path(path).read_text(encoding="utf-8"))))

    def imports(self):
        """The dotted names that it imports anywhere: in functions, for types, and by `import_module`."""
        for node in self.nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                steps = self.package.split(".")
                parents = steps[: len(steps) + 1 - node.level] if node.level else []
                module = ".".join(filter(None, [*parents, node.module]))
                yield from (f"{module}.{alias.name}" for alias in node.names)
            elif _calls(node, "import_module", "__import__") and (name := _text(node.args[0])):
                yield name

    def attributes(self):
        """Each use of an attribute, also by `getattr` and its like, as (line, owner's source, name)."""
        for node in self.nodes:
            if isinstance(node, ast.Attribute):
                yield node.lineno, ast.unparse(node.value), node.attr
            elif _calls(node, "getattr", "setattr", "hasattr") and (name := _text(node.args[1])):
                yield node.lineno, ast.unparse(node.args[0]), name

    def texts(self):
        return set(filter(None, map(_text, self.nodes)))

    def members_of(self, class_name):
        """The names that a class of this file defines, or sets on `self`."""
        [found] = (node for node in self.nodes if isinstance(node, ast.ClassDef) and node.name == class_name)
        names = {node.name for node in found.body if isinstance(node, ast.FunctionDef)}
        for node in ast.walk(found):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                names.add(node.attr)
        return names


def sources(root, *patterns):
    paths = sorted(path for pattern in patterns for path in Path(root).glob(pattern))
    return [Source(root, path) for path in paths if "build" not in path.relative_to(root).parts]


def _calls(node, *functions):
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in functions


def _text(node):
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
