"""Django: the label begins when the URL is resolved, and ends when the last middleware has returned.

A handler binds its inner methods when it is made, which may be before hprof starts. These three are looked up
for each request.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .names import Endpoints
from .wrapping import Label, Undo, hide_frame, recognised, wrap


def amend(module: Any) -> Iterator[Undo]:
    handler = module.BaseHandler
    respond = recognised(handler, "get_response", "self request")
    respond_async = recognised(handler, "get_response_async", "self request", is_async=True)
    resolve = recognised(handler, "resolve_request", "self request")
    endpoints, address_of = Endpoints(_template), id
    # The requests under way, each with its label once it has one. Nothing would end the label of any other.
    under_way: dict[int, Label | None] = {}

    def get_response(self: Any, request: Any) -> Any:
        key = address_of(request)
        under_way.setdefault(key)
        try:
            return respond(self, request)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if label := under_way.pop(key, None):
                label.__exit__(None, None, None)

    async def get_response_async(self: Any, request: Any) -> Any:
        key = address_of(request)
        under_way.setdefault(key)
        try:
            return await respond_async(self, request)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if label := under_way.pop(key, None):
                label.__exit__(None, None, None)

    def resolve_request(self: Any, request: Any) -> Any:
        match = None
        try:
            return (match := resolve(self, request))
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if under_way.get(key := address_of(request), False) is None:
                try:
                    label = under_way[key] = endpoints[request.method, None if match is None else match.route]
                    label.__enter__()
                except Exception:
                    pass

    yield wrap(handler, "get_response", respond, get_response)
    yield wrap(handler, "get_response_async", respond_async, get_response_async)
    yield wrap(handler, "resolve_request", resolve, resolve_request)


def _template(route: str) -> str:
    """As in "/users/<pk>/", also for the regular expression `^users/(?P<pk>[^/.]+)/$`."""
    route = route.removeprefix("^").removesuffix("$").removesuffix(r"\Z")
    return "/" + re.sub(r"\(\?P(<\w+>)[^()]*\)", r"\1", route).removeprefix("/")
