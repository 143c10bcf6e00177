"""Puts wrappers in the place of a framework's functions, and takes them out again.

A pair of the frameworks' own signals costs all that a label may, and Django's come before the route is known.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import hprof

Function: TypeAlias = Callable[..., Any]
Label: TypeAlias = AbstractContextManager[None]
Undo: TypeAlias = Callable[[], None]

NO_LABEL: Label = hprof.label()

_TAKES_MORE, _IS_COROUTINE = 0x4 | 0x8, 0x80  # in a code object's flags
_MOST_WRAPPERS = 20  # of other tools, around the function that is looked for


class UnknownVersion(Exception):
    pass


def replace(owner: object, name: str, new: object) -> Undo:
    """If another tool has since wrapped the new value, that stays: labels do no harm."""
    old = vars(owner)[name]
    setattr(owner, name, new)

    def undo() -> None:
        if vars(owner).get(name) is new:
            setattr(owner, name, old)

    return undo


def recognised(owner: object, name: str, *signatures: str, is_async: bool = False) -> Function:
    """The function, if it is of that kind and has one of those parameter lists, which may end in `...`."""
    function: Function = getattr(owner, name)
    inner = function
    for _ in range(_MOST_WRAPPERS):
        inner = getattr(inner, "__wrapped__", inner)
    code = inner.__code__
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & _TAKES_MORE).bit_count()
    found = " ".join(code.co_varnames[:count])
    is_known = any(
        f"{found} ".startswith(each.removesuffix("...")) if each.endswith("...") else found == each
        for each in signatures
    )
    if not is_known or bool(code.co_flags & _IS_COROUTINE) != is_async:
        raise UnknownVersion(name)
    return function


def wrap(owner: object, name: str, original: Function, wrapper: Function) -> Undo:
    return replace(owner, name, functools.update_wrapper(wrapper, original))


def hide_frame(error: BaseException) -> None:
    """Before a wrapper's bare `raise`: the program gets the traceback that it would have without hprof."""
    BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)


def label_calls(
    owner: object, name: str, parameters: str, label_of: Callable[[tuple[Any, ...]], Label]
) -> Undo:
    """`label_of` gets the positional arguments. If it fails, the call has no label."""
    original = recognised(owner, name, f"{parameters} ...")

    def labelled(*arguments: Any, **keywords: Any) -> Any:
        try:
            label = label_of(arguments)
        except Exception:
            label = NO_LABEL
        with label:
            try:
                return original(*arguments, **keywords)
            except BaseException as error:
                hide_frame(error)
                raise

    return wrap(owner, name, original, labelled)
