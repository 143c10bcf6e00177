"""Reads from a function's source which of its lines run only when something was looked up and not found."""

import ast
import sys
import tokenize
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Miss(NamedTuple):
    """What was looked at, such as `("self", "_cache")`, and whether for a key or just for being set.

    It is not certain if the line could have run for another reason too.
    """

    names: tuple[str, ...]
    is_keyed: bool
    is_bounded: bool = False
    is_certain: bool = True


@lru_cache(4096)
def misses_before(file: str, line: int) -> tuple[Miss, ...]:
    """The lookups that must have failed for this line to run."""
    function = _function_at(file, line)
    if function is None:
        return ()
    reader = _Reader(function)
    return tuple(dict.fromkeys(reader.block(function.body, line)))


def _function_at(file: str, line: int) -> _Function | None:
    """The innermost one. Only that function is parsed, which is far less work than its file."""
    lines = _source(file)
    indent = sys.maxsize
    for first in range(min(line, len(lines)) - 1, -1, -1):
        text = lines[first].lstrip()
        if text.startswith(("def ", "async def ")) and _indent(lines[first]) < indent:
            indent = _indent(lines[first])
            function = _parse(lines, first, indent)
            if function and line <= (function.end_lineno or 0):
                return function
    return None


def _parse(lines: list[str], first: int, indent: int) -> _Function | None:
    for end in range(first + 1, len(lines) + 1):
        text = lines[end].lstrip() if end < len(lines) else "end"
        if not text or text[0] in "#)" or (end < len(lines) and _indent(lines[end]) > indent):
            continue
        head = "\n" * (first - 1) + "if 1:\n" if indent else "\n" * first
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(head + "".join(lines[first:end]))
        except (SyntaxError, ValueError, RecursionError) as error:
            if "unterminated" in str(error) or "never closed" in str(error):
                continue  # the line that seemed to end the function is inside a string or brackets
            return None
        return next((node for node in ast.walk(tree) if isinstance(node, _Function)), None)
    return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


@lru_cache(64)
def _source(file: str) -> list[str]:
    """Not through linecache, which is the tests' to fill."""
    if file.startswith("<frozen "):
        file = getattr(sys.modules.get(file[8:-1]), "__file__", None) or file
    try:
        with tokenize.open(file) as stream:
            return stream.readlines()
    except (OSError, SyntaxError, ValueError):
        return []


class _Reader:
    def __init__(self, function: _Function) -> None:
        nodes = list(ast.walk(function))
        shared = {
            name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self._locals = (stored | arguments) - shared - {"self", "cls"}
        self._assignments = sorted((n for n in nodes if isinstance(n, ast.Assign)), key=lambda n: -n.lineno)
        self._bounded = {
            self._names(node.left.args[0])
            for node in nodes
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Gt | ast.GtE)
            if isinstance(node.left, ast.Call) and self._names(node.left.func) == ("len",) and node.left.args
            if not (isinstance(least := node.comparators[0], ast.Constant) and least.value in (0, 1))
        }

    def block(self, statements: list[ast.stmt], line: int) -> Iterator[Miss]:
        if not statements or not statements[0].lineno <= line <= (statements[-1].end_lineno or 0):
            return
        for statement in statements:
            if line <= (statement.end_lineno or 0):
                yield from self._inside(statement, line)
                return
            yield from self._returned_hit(statement)

    def _inside(self, statement: ast.stmt, line: int) -> Iterator[Miss]:
        blocks: list[tuple[list[ast.stmt], Iterator[Miss]]]
        if isinstance(statement, ast.If):
            blocks = [(statement.body, self._absent(statement.test, True))]
            blocks.append((statement.orelse, self._absent(statement.test, False)))
        else:
            blocks = [(getattr(statement, name, []), iter(())) for name in ("body", "orelse", "finalbody")]
            if isinstance(statement, ast.Try):
                blocks += [(each.body, self._raised(statement)) for each in statement.handlers]
        for body, misses in blocks:
            if body and body[0].lineno <= line <= (body[-1].end_lineno or 0):
                yield from misses
                yield from self.block(body, line)

    def _returned_hit(self, statement: ast.stmt) -> Iterator[Miss]:
        """An earlier statement, which would have left the function on a hit."""
        if not any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return
        if isinstance(statement, ast.If):
            always = isinstance(statement.body[-1], ast.Return)
            yield from _doubted(self._absent(statement.test, False), not always)
        elif isinstance(statement, ast.Try):
            yield from self._raised(statement)
        elif isinstance(statement, ast.With):
            for inner in statement.body:
                yield from self._returned_hit(inner)

    def _raised(self, statement: ast.Try) -> Iterator[Miss]:
        first = statement.body[0]
        if isinstance(first, ast.Return | ast.Assign | ast.Expr) and first.value:
            yield from _doubted(self._lookup(first.value), True)

    def _absent(self, test: ast.expr, outcome: bool) -> Iterator[Miss]:
        """What may be missing when the test has that outcome."""
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                yield from self._absent(operand, not outcome)
            case ast.BoolOp(op=op, values=values):
                for value in values:
                    yield from _doubted(self._absent(value, outcome), isinstance(op, ast.Or) == outcome)
            case ast.Compare(ops=[ast.In() | ast.NotIn() as op], comparators=[container]):
                if isinstance(op, ast.NotIn) == outcome:
                    yield from self._miss(container, True)
            case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot() as op], comparators=[right]):
                if isinstance(op, ast.Is) == outcome:
                    is_none = isinstance(right, ast.Constant) and right.value is None
                    yield from _doubted(self._lookup(left), not is_none)
            case _ if not outcome:
                yield from self._lookup(test)

    def _lookup(self, value: ast.expr) -> Iterator[Miss]:
        match value := self._meant(value):
            case ast.Subscript(value=container) | ast.Call(ast.Attribute(container, "get" | "pop")):
                yield from self._miss(container, True)
            case ast.Call(ast.Name("hasattr" | "getattr"), [owner, ast.Constant(str(name)), *_]):
                yield from self._miss(ast.Attribute(owner, name), False)
            case _:
                yield from self._miss(value, False)

    def _miss(self, value: ast.expr, is_keyed: bool) -> Iterator[Miss]:
        if (names := self._names(value)) and names[0] not in self._locals:
            yield Miss(names, is_keyed, names in self._bounded)

    def _meant(self, value: ast.expr) -> ast.expr:
        """What a local variable was last given."""
        if isinstance(value, ast.Name) and value.id in self._locals:
            for each in self._assignments:
                if each.lineno < value.lineno and value.id in (getattr(t, "id", 0) for t in each.targets):
                    return each.value
        return value.value if isinstance(value, ast.NamedExpr) else value

    def _names(self, value: ast.expr) -> tuple[str, ...]:
        value = self._meant(value)
        if isinstance(value, ast.Attribute) and (names := self._names(value.value)):
            return (*names, value.attr)
        return (value.id,) if isinstance(value, ast.Name) else ()


def _doubted(misses: Iterator[Miss], is_in_doubt: bool) -> Iterator[Miss]:
    return (miss._replace(is_certain=miss.is_certain and not is_in_doubt) for miss in misses)
