"""Starlette and FastAPI: the label covers all that a route does, with its dependencies and its response."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .names import Endpoints
from .wrapping import NO_LABEL, Label, Undo, hide_frame, recognised, wrap

_PARAMETERS = "self scope receive send"

_endpoints = Endpoints()
# The template of the mounts that a request has passed, and what they matched. The scope has only the latter.
_mounts: ContextVar[tuple[str, str]] = ContextVar("hprof.mounts", default=("", ""))


def amend(module: Any) -> Iterator[Undo]:
    yield _label_route(module.Route)
    yield _label_route(module.WebSocketRoute)
    yield _label_mount(module.Mount)


def amend_fastapi(module: Any) -> Iterator[Undo]:
    """In older versions its routes are handled as Starlette's."""
    for route in module.APIRoute, module.APIWebSocketRoute:
        if "handle" in vars(route):
            yield _label_route(route)


def _label_route(route: type) -> Undo:
    original = recognised(route, "handle", _PARAMETERS, is_async=True)

    async def handle(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        try:
            # FastAPI may keep the prefix of an included router apart from the route.
            included = scope["fastapi"].get("effective_route_context") if "fastapi" in scope else None
            template = self.path_format
            if included is not None and included.original_route is self:
                template = included.path_format or template
            if "app_root_path" in scope:
                template = _mounts.get()[0] + template
            method = scope.get("method", "WEBSOCKET")
            try:
                label = _endpoints.known[method][template]
            except KeyError:
                label = _endpoints.make(method, template)
        except Exception:
            label = NO_LABEL
        with label:
            try:
                return await original(self, scope, receive, send)
            except BaseException as error:
                hide_frame(error)
                raise

    return wrap(route, "handle", original, handle)


def _label_mount(mount: type) -> Undo:
    original = recognised(mount, "handle", _PARAMETERS, is_async=True)

    async def handle(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        outer = _mounts.get()
        try:
            label = _enter_mount(self, scope, *outer)
        except Exception:
            label = None
        inner = _mounts.get()
        try:
            if label is None:
                return await original(self, scope, receive, send)
            with label:
                return await original(self, scope, receive, send)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            # The collector closes an abandoned request in any context, even in the middle of another `set`.
            if _mounts.get() is inner is not outer:
                _mounts.set(outer)

    return wrap(mount, "handle", original, handle)


def _enter_mount(mount: Any, scope: Any, outer_template: str, outer_matched: str) -> Label | None:
    """The label of a mounted application that has no routes to give one, such as static files."""
    template, matched = mount.path, scope["root_path"]
    # The outer mounts may be those of another request, in whose context this one began.
    if outer_template and matched.count("/") >= outer_matched.count("/") + template.count("/"):
        template = outer_template + template
    _mounts.set((template, matched))
    if mount.routes:
        return None
    method, template = scope.get("method", "WEBSOCKET"), template + "/{path}"
    return _endpoints.known.get(method, {}).get(template) or _endpoints.make(method, template)
