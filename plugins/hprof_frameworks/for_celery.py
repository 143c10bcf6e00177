"""Celery: the label covers a task with its signals and the storing of its result.

A worker calls each task's `__trace__`, which it may have made before hprof starts. A property of the class
comes before all of those, whenever they are made, and leaves them as they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from .names import Tasks
from .wrapping import Function, Label, Undo, UnknownVersion, hide_frame, label_calls, replace


def amend(module: Any) -> Iterator[Undo]:
    if module.Task.__trace__ is not None:
        raise UnknownVersion("__trace__")
    tasks = Tasks()

    def get_tracer(task: Any) -> Any:
        tracer = task.__dict__.get("__trace__")
        try:
            return tracer and partial(_trace, tasks[task.name], tracer)
        except Exception:
            return tracer

    def set_tracer(task: Any, tracer: Any) -> None:
        task.__dict__["__trace__"] = tracer

    def delete_tracer(task: Any) -> None:
        task.__dict__.pop("__trace__", None)

    yield replace(module.Task, "__trace__", property(get_tracer, set_tracer, delete_tracer))
    yield label_calls(module.Task, "apply", "self", lambda arguments: tasks[arguments[0].name])  # eager ones


def _trace(label: Label, tracer: Function, /, *arguments: Any, **keywords: Any) -> Any:
    with label:
        try:
            return tracer(*arguments, **keywords)
        except BaseException as error:
            hide_frame(error)
            raise
