"""The labels of endpoints and tasks, each made once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import hprof

from .wrapping import Label

NO_ROUTE = "(no route)"

# A client can send any word as the method.
_METHODS = frozenset("GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY WEBSOCKET".split())  # noqa: SIM905
_MOST_KEPT = 4096


class Tasks(dict[str, Label]):
    """By name."""

    def __missing__(self, name: str) -> Label:
        label = hprof.label(task=name)
        if len(self) < _MOST_KEPT:
            self[name] = label
        return label


class Endpoints(dict[tuple[str, Any], Label]):
    """By method and route. `template_of` words a route, and None is no route."""

    def __init__(self, template_of: Callable[[Any], str] = str) -> None:
        self._template_of = template_of

    def __missing__(self, key: tuple[str, Any]) -> Label:
        method, route = key
        template = NO_ROUTE if route is None else self._template_of(route)
        label = hprof.label(endpoint=f"{method if method in _METHODS else 'OTHER'} {template}")
        if method in _METHODS and len(self) < _MOST_KEPT:
            self[key] = label
        return label
