"""Wraps a function in a label. The wrapper is of the same kind, since frameworks go by that."""

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

_Function = Callable[..., Any]


def decorated(function: Any, label: Any) -> Any:
    if isinstance(function, classmethod | staticmethod):
        return type(function)(decorated(function.__func__, label))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"hprof.label decorates a function, not {function!r}")
    kinds = (
        (inspect.iscoroutinefunction, _coroutine),
        (inspect.isgeneratorfunction, _generator),
        (inspect.isasyncgenfunction, _async_generator),
    )
    call = type(function).__call__
    wrap = next((wrap for is_kind, wrap in kinds if is_kind(function) or is_kind(call)), _plain)
    return functools.wraps(function)(wrap(function, label))


def _plain(function: _Function, label: Any) -> _Function:
    def labelled(*arguments: Any, **keywords: Any) -> Any:
        with label:
            return function(*arguments, **keywords)

    return labelled


def _coroutine(function: _Function, label: Any) -> _Function:
    async def labelled(*arguments: Any, **keywords: Any) -> Any:
        with label:
            return await function(*arguments, **keywords)

    return labelled


class _Steps:
    """A generator has its consumer's context. Its label, and any that it opens, hold only while it runs."""

    def __init__(self, label: Any) -> None:
        self._label = label
        self._inner: list[int] = []

    def __enter__(self) -> None:
        self._label.__enter__()
        for number in self._inner:
            type(self._label)(number).__enter__()

    def __exit__(self, *exception: object) -> None:
        self._inner = self._label._inner()
        self._label.__exit__(*exception)


def _generator(function: _Function, label: Any) -> _Function:
    """What passes through goes by way of a list, so that no variable keeps it alive."""

    def labelled(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        generator, steps = function(*arguments, **keywords), _Steps(label)
        del arguments, keywords
        resume, passing = generator.send, [None]
        while True:
            try:
                with steps:
                    passing.append(resume(passing.pop()))
            except StopIteration as stop:
                return stop.value
            try:
                passing.append((yield passing.pop()))
                resume = generator.send
            except BaseException as error:
                resume = generator.throw
                passing.append(error)  # type: ignore[arg-type]

    is_awaitable = inspect.isfunction(function) and function.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE
    return types.coroutine(labelled) if is_awaitable else labelled


def _async_generator(function: _Function, label: Any) -> _Function:
    async def labelled(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        generator, steps = function(*arguments, **keywords), _Steps(label)
        del arguments, keywords
        passing = [_first_step(generator)]
        while True:
            try:
                with steps:
                    passing.append(await passing.pop())
            except StopAsyncIteration:
                return
            try:
                passing.append(generator.asend((yield passing.pop())))
            except BaseException as error:
                passing.append(generator.athrow(error))

    return labelled


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Only the wrapper closes it. An event loop that knew of both would close both at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
