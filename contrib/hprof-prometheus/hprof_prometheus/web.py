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
from hprof_prometheus.metrics import Workers
from hprof_prometheus.sockets import Socket, Steps

_LARGEST_REQUEST = 16 << 10


class _Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain"


def respond(connection: Socket, group: str) -> Steps[None]:
    request = io.BytesIO((yield from connection.read(_LARGEST_REQUEST, time.monotonic() + 5, b"\r\n\r\n")))
    try:
        method, target, _ = request.readline().decode("latin-1").split()
        accept = parse_headers(request).get("Accept", "")
    except (ValueError, HTTPException):
        method, response = "", _Response(HTTPStatus.BAD_REQUEST, b"This is not an HTTP request.\n")
    else:
        response = yield from _route(method, target, accept, group)
    head = (
        f"HTTP/1.1 {response.status.value} {response.status.phrase}\r\n"
        "Connection: close\r\nAllow: GET, HEAD\r\n"
        f"Content-Type: {response.content_type}\r\nContent-Length: {len(response.body)}\r\n\r\n"
    )
    yield from connection.write(head.encode() + response.body * (method != "HEAD"), time.monotonic() + 30)


def _route(method: str, target: str, accept: str, group: str) -> Steps[_Response]:
    path, _, query = target.partition("?")
    if method not in ("GET", "HEAD"):
        return _Response(HTTPStatus.METHOD_NOT_ALLOWED, b"Only GET and HEAD are served.\n")
    if path == "/metrics":
        encode, content_type = choose_encoder(accept)
        workers = Workers((yield from peers.ask_all(group, "figures")))
        return _Response(HTTPStatus.OK, encode(workers), content_type)
    if path == "/debug/pprof/heap":
        return (yield from _heap(group, parse_qs(query).get("pid")))
    return _Response(HTTPStatus.NOT_FOUND, b"Only /metrics and /debug/pprof/heap are served.\n")


def _heap(group: str, pids: list[str] | None) -> Steps[_Response]:
    answers = (yield from peers.ask_all(group, "sites")).values()
    chosen = [answer for answer in answers if answer and (pids is None or str(answer["pid"]) in pids)]
    if not chosen:
        return _Response(
            HTTPStatus.NOT_FOUND, b"No such worker answered: hprof_pid in /metrics lists them.\n"
        )
    body = io.BytesIO()
    write_pprof(
        (site for answer in chosen for site in readings.sites_of(answer)), body, chosen[0]["interval"]
    )
    return _Response(HTTPStatus.OK, body.getvalue(), "application/octet-stream")
