import asyncio

from fastapi import APIRouter, Depends, FastAPI, WebSocket
from fastapi.routing import APIRoute
from probe import asgi, fail, note
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route, WebSocketRoute

app, outer, inner = FastAPI(), APIRouter(prefix="/shop"), APIRouter()
app.get("/fail")(fail)
app.get("/dependent", dependencies=[Depends(note)])(lambda: "ok")


@app.middleware("http")
async def in_a_task_of_its_own(request, call_next):
    return await call_next(request)


@app.post("/quote/{number}")
def in_the_thread_pool(number: int):
    return note()


@inner.get("/items/{name}")
async def item(name: str):
    return note()


@inner.websocket("/feed/{topic}")
async def feed(socket: WebSocket):
    note()
    await socket.close()


async def files(scope, receive, send):
    await Response(note())(scope, receive, send)


outer.include_router(inner, prefix="/{shop}")
app.include_router(outer)
app.include_router(inner, prefix="/again")
page = Route("/pages/{page:int}", lambda request: Response(note()))
app.mount("/users/{user}", Starlette(routes=[Mount("/v1", routes=[page]), Mount("/files", files)]))
app.add_exception_handler(404, lambda request, error: Response(note(), 404))

AMENDED = [Route, WebSocketRoute, Mount, APIRoute]
EXPECTED = {
    "POST /quote/7": "endpoint=POST /quote/{number}",
    "GET /dependent": "endpoint=GET /dependent",
    "GET /shop/a/items/pen": "endpoint=GET /shop/{shop}/items/{name}",
    "GET /again/items/pen": "endpoint=GET /again/items/{name}",
    "WEBSOCKET /again/feed/news": "endpoint=WEBSOCKET /again/feed/{topic}",
    "GET /users/ann/v1/pages/3": "endpoint=GET /users/{user}/v1/pages/{page}",
    "GET /users/ann/files/a/b.txt": "endpoint=GET /users/{user}/files/{path}",
    "GET /secret": "",
}


def call(request):
    return asyncio.run(asgi(app, *request.split()))
