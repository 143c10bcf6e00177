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
    endpoints = Endpoints(_template)
    # The requests under way, each with its label once it has one. Nothing would end the label of any other.
    under_way: dict[object, Label | None] = {}

    def get_response(self: Any, request: Any) -> Any:
        try:
            under_way.setdefault(request)
        except TypeError:  # a class of the program's that can't be hashed
            return respond(self, request)
        try:
            return respond(self, request)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if (label := under_way.pop(request, None)) is not None:
                label.__exit__(None, None, None)

    async def get_response_async(self: Any, request: Any) -> Any:
        try:
            under_way.setdefault(request)
        except TypeError:
            return await respond_async(self, request)
        try:
            return await respond_async(self, request)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if (label := under_way.pop(request, None)) is not None:
                label.__exit__(None, None, None)

    def resolve_request(self: Any, request: Any) -> Any:
        match = None
        try:
            return (match := resolve(self, request))
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            try:
                if under_way[request] is None:
                    route = None if match is None else match.route
                    try:
                        label = endpoints.known[request.method][route]
                    except KeyError:
                        label = endpoints.make(request.method, route)
                    under_way[request] = label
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
