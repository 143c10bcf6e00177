"""The labels of endpoints and tasks, each made once."""

from __future__ import annotations

from collections.abc import Callable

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


class Endpoints:
    """`template_of` words a route, and a route of None is no route.

    A wrapper reads `known[method][route]` itself: amid a request, with cold caches, a call costs a tenth of
    what a label may.
    """

    def __init__(self, template_of: Callable[[str], str] = str) -> None:
        self._template_of = template_of
        self.known: dict[str, dict[str | None, Label]] = {method: {} for method in _METHODS}

    def make(self, method: str, route: str | None) -> Label:
        template = NO_ROUTE if route is None else self._template_of(route)
        label = hprof.label(endpoint=f"{method if method in _METHODS else 'OTHER'} {template}")
        if method in _METHODS and len(self.known[method]) < _MOST_KEPT:
            self.known[method][route] = label
        return label
