"""Tells which labels an allocation gets, and calls applications as a server would."""

import io
import itertools
import traceback

import hprof

SEEN = []
_sizes = itertools.count(32 << 20, 4096)  # so large that it is sure to be sampled


def note():
    block = bytes(size := next(_sizes))
    if profiler := hprof.current():
        (sample,) = (each for each in profiler.sampler.samples() if size <= each.size < size + 4096)
        SEEN.append(" ".join(f"{key}={value}" for key, value in sample.labels))
    del block
    return "ok"


def fail():
    raise KeyError("failed")


def frames_of(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def wsgi(app, method, path):
    environ = {"REQUEST_METHOD": method, "PATH_INFO": path, "SERVER_NAME": "localhost", "SERVER_PORT": "80"}
    environ |= {"wsgi.input": io.BytesIO(), "wsgi.url_scheme": "http", "wsgi.errors": io.StringIO()}
    statuses = []
    response = app(environ, lambda status, headers: statuses.append(int(status[:3])))
    list(response)
    response.close()
    return statuses[0]


async def asgi(app, method, path):
    import asyncio

    scope = {"type": "http", "method": method, "path": path, "root_path": "", "query_string": b""}
    scope |= {"headers": [(b"host", b"localhost")]}
    messages, statuses = [{"type": "http.request"}], []
    if method == "WEBSOCKET":
        del scope["method"]
        scope["type"], messages = "websocket", [{"type": "websocket.connect"}]

    async def receive():
        return messages.pop() if messages else await asyncio.Future()

    async def send(message):
        statuses.append(message.get("status"))

    await app(scope, receive, send)
    return statuses[0]
