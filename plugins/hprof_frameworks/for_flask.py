"""Flask: the label covers `before_request`, the view, error handlers and `after_request`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .names import Endpoints
from .wrapping import NO_LABEL, Undo, hide_frame, recognised, wrap


def amend(module: Any) -> Iterator[Undo]:
    original = recognised(module.Flask, "full_dispatch_request", "self", "self ctx")
    current_request = sys.modules["flask.globals"].request._get_current_object
    endpoints = Endpoints()

    def full_dispatch_request(self: Any, ctx: Any = None) -> Any:
        """From Flask 3.2 on, it is passed the context."""
        try:
            request = current_request()
            route = None if (rule := request.url_rule) is None else rule.rule
            try:
                label = endpoints.known[request.method][route]
            except KeyError:
                label = endpoints.make(request.method, route)
        except Exception:
            label = NO_LABEL
        with label:
            try:
                return original(self) if ctx is None else original(self, ctx)
            except BaseException as error:
                hide_frame(error)
                raise

    yield wrap(module.Flask, "full_dispatch_request", original, full_dispatch_request)
