"""Flask: the label covers `before_request`, the view, error handlers and `after_request`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .names import Endpoints
from .wrapping import Label, Undo, label_calls


def amend(module: Any) -> Iterator[Undo]:
    current_request = sys.modules["flask.globals"].request._get_current_object
    endpoints = Endpoints()

    def label_of(arguments: object) -> Label:
        request = current_request()
        rule = request.url_rule
        return endpoints[request.method, None if rule is None else rule.rule]

    yield label_calls(module.Flask, "full_dispatch_request", "self", label_of)
