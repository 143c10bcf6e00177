"""Prints the CPU microseconds that labelling adds to one request or task, and those of one without it.

The plugin goes on and off within one process, in short turns, so that both sides meet the same machine.
"""

import asyncio
import io
import statistics
import sys
import time
from itertools import count

import hprof
import hprof_frameworks

CALLS = 40


def wsgi(app):
    def call():
        environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/quote/7", "SERVER_NAME": "localhost"}
        environ |= {"SERVER_PORT": "80", "wsgi.input": io.BytesIO(), "wsgi.url_scheme": "http"}
        app(environ, lambda status, headers: None).close()

    return repeated(call)


def asgi(app):
    async def ignore(message):
        pass

    async def call():
        scope = {"type": "http", "method": "GET", "path": "/quote/7", "query_string": b"", "headers": []}
        await app(scope, None, ignore)

    async def calls():
        for _ in range(CALLS):
            await asyncio.create_task(call())

    loop = asyncio.new_event_loop()
    return lambda: loop.run_until_complete(calls())


def repeated(call):
    def calls():
        for _ in range(CALLS):
            call()

    return calls


def flask():
    from flask import Flask

    app = Flask(__name__)
    app.get("/quote/<int:number>")(lambda number: "ok")
    return wsgi(app)


def django():
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import path

    globals()["urlpatterns"] = [path("quote/<int:number>", lambda request, number: HttpResponse("ok"))]
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["localhost"])
    return wsgi(get_wsgi_application())


def starlette():
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    async def quote(request):
        return Response("ok")

    return asgi(Starlette(routes=[Route("/quote/{number}", quote)]))


def fastapi():
    from fastapi import FastAPI

    async def quote(number: int):
        return "ok"

    app = FastAPI()
    app.get("/quote/{number}")(quote)
    return asgi(app)


def celery():
    from celery import Celery
    from celery.app.trace import build_tracer

    def quote():
        pass

    app = Celery()
    task = app.task(quote, lazy=False)
    task.__trace__ = build_tracer(task.name, task, app=app)
    return repeated(lambda: task.__trace__("an-id", (), {}, {}))


def dask():
    from dask import local

    keys = (f"quote-{number:032x}" for number in count())
    task = lambda data: None, {}
    return repeated(lambda: local.execute_task(next(keys), task, local.identity, local.identity, int, None))


def microseconds(calls):
    calls()
    began = time.thread_time()
    calls()
    return (time.thread_time() - began) / CALLS * 1e6


if __name__ == "__main__":
    calls = globals()[sys.argv[1]]()
    hprof.start()
    added, plain = [], []
    for _ in range(int(sys.argv[2])):
        hprof_frameworks.hprof_stop()
        plain.append(microseconds(calls))
        hprof_frameworks.hprof_start()
        added.append(microseconds(calls) - plain[-1])
    print(statistics.median(added), statistics.median(plain))
