"""Dask: a task's label is the prefix of its key, in the local schedulers and on a cluster's workers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .names import Tasks
from .wrapping import NO_LABEL, Label, Undo, hide_frame, label_calls, recognised, wrap

# The first word, and those after it that have only letters and are no start of a UUID. Dask's `key_split`
# does much the same, but it would keep each key in its cache.
_prefix_of = re.compile(r"[^-]*(?:-(?![a-f]{8}-)[^\W\d]+(?![^-]))*").match
# What is left of an id in a key that the user made up, such as "job_1234" or a bare hash.
_ID = re.compile(r"(?=[a-f]*\d)[0-9a-f]{8,}|\d{3,}|(?<![^\W_])\d+")

_tasks = Tasks()


def amend_local(module: Any) -> Iterator[Undo]:
    yield label_calls(module, "execute_task", "key", lambda arguments: _label_of(arguments[0]))


def amend_worker(module: Any) -> Iterator[Undo]:
    parameters = "task data execution_state key"
    yield label_calls(module, "_run_task", parameters, lambda arguments: _label_of(arguments[3]))
    original = recognised(module, "_run_task_async", "task ...", is_async=True)

    async def run_task(task: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            label = _label_of(task.key)
        except Exception:
            label = NO_LABEL
        with label:
            try:
                return await original(task, *arguments, **keywords)
            except BaseException as error:
                hide_frame(error)
                raise

    yield wrap(module, "_run_task_async", original, run_task)


def _label_of(key: Any) -> Label:
    prefix = _prefix_of(key[0] if key.__class__ is tuple else key)[0]  # type: ignore[index]
    return _tasks.get(prefix) or _tasks[_ID.sub("#", prefix)]
