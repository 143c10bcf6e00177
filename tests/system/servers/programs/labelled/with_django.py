import asyncio

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.handlers.base import BaseHandler
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path, re_path
from probe import asgi, fail, note, wsgi


def view(request, **parts):
    return HttpResponse(note())


async def async_view(request):
    return HttpResponse(note())


def handler404(request, exception):
    return HttpResponse(note(), status=404)


def sync_middleware(get_response):
    """Under ASGI, this takes the request to a thread and back."""
    return lambda request: get_response(request)


urlpatterns = [
    path("quote/<int:number>", view),
    path("async", async_view),
    path("fail", lambda request: fail()),
    path("shop/<shop>/", include([re_path(r"^items/(?P<pk>[^/.]+)/$", view)])),
]
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["localhost"],
    MIDDLEWARE=[f"{__name__}.sync_middleware"],
    DEBUG_PROPAGATE_EXCEPTIONS=True,
    SECRET_KEY="none",
)
wsgi_app, asgi_app = get_wsgi_application(), get_asgi_application()

AMENDED = [BaseHandler]
EXPECTED = {
    prefix + request: labels
    for prefix in ("", "ASGI ")
    for request, labels in {
        "POST /quote/7": "endpoint=POST /quote/<int:number>",
        "GET /async": "endpoint=GET /async",
        "GET /shop/a/items/3/": "endpoint=GET /shop/<shop>/items/<pk>/",
        "GET /secret": "endpoint=GET (no route)",
    }.items()
}


def call(request):
    if request.startswith("ASGI"):
        return asyncio.run(asgi(asgi_app, *request.split()[1:]))
    return wsgi(wsgi_app, *request.split())
