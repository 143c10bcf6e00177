"""Answers one HTTP request."""

import io
import time
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from typing import NamedTuple
from urllib.parse import parse_qs

from prometheus_client.exposition import choose_encoder

from hprof_export import write_pprof
from hprof_prometheus import peers, readings
from hprof_prometheus.default_type import with_default_type
from hprof_prometheus.metrics import Workers
from hprof_prometheus.sockets import Socket, Steps
from hprof_prometheus.totals import Totals

_LARGEST_REQUEST = 16 << 10


class _Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain"


def respond(connection: Socket, group: str, totals: Totals) -> Steps[None]:
    request = io.BytesIO((yield from connection.read(_LARGEST_REQUEST, time.monotonic() + 5, b"\r\n\r\n")))
    try:
        method, target, _ = request.readline().decode("latin-1").split()
        accept = parse_headers(request).get("Accept", "")
    except (ValueError, HTTPException):
        method, response = "", _Response(HTTPStatus.BAD_REQUEST, b"This is not an HTTP request.\n")
    else:
        response = yield from _route(method, target, accept, group, totals)
    head = (
        f"HTTP/1.1 {response.status.value} {response.status.phrase}\r\n"
        "Connection: close\r\nAllow: GET, HEAD\r\n"
        f"Content-Type: {response.content_type}\r\nContent-Length: {len(response.body)}\r\n\r\n"
    )
    yield from connection.write(head.encode() + response.body * (method != "HEAD"), time.monotonic() + 30)


def _route(method: str, target: str, accept: str, group: str, totals: Totals) -> Steps[_Response]:
    path, _, query = target.partition("?")
    if method not in ("GET", "HEAD"):
        return _Response(HTTPStatus.METHOD_NOT_ALLOWED, b"Only GET and HEAD are served.\n")
    if path == "/metrics":
        encode, content_type = choose_encoder(accept)
        workers = Workers((yield from peers.ask_all(group, "figures")))
        return _Response(HTTPStatus.OK, encode(workers), content_type)
    arguments = parse_qs(query)
    if path == "/debug/pprof/heap":
        return (yield from _profile(group, arguments.get("pid"), None))
    if path != "/debug/pprof/allocs":
        return _Response(HTTPStatus.NOT_FOUND, b"Only /metrics and /debug/pprof/{heap,allocs} are served.\n")
    if "seconds" in arguments:  # the totals would be taken for what those seconds added
        return _Response(HTTPStatus.BAD_REQUEST, b"Only totals are served: subtract two with pprof -base.\n")
    return (yield from _profile(group, arguments.get("pid"), totals))


def _profile(group: str, pids: list[str] | None, totals: Totals | None) -> Steps[_Response]:
    """With `totals`, it is for those who look at all that was ever allocated."""
    answers = yield from peers.ask_all(group, "sites")
    chosen = [each for each in answers.values() if each and (pids is None or str(each["pid"]) in pids)]
    if not chosen:
        return _Response(
            HTTPStatus.NOT_FOUND, b"No such worker answered: hprof_pid in /metrics lists them.\n"
        )
    sites = (site for answer in chosen for site in readings.sites_of(answer))
    body = io.BytesIO()
    write_pprof(totals.sites(answers) if totals and pids is None else sites, body, chosen[0]["interval"])
    profile = with_default_type(body.getvalue(), b"alloc_space") if totals else body.getvalue()
    return _Response(HTTPStatus.OK, profile, "application/octet-stream")
