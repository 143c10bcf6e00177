import flask
from probe import fail, note, wsgi

app, shop = flask.Flask(__name__), flask.Blueprint("shop", __name__)
app.testing = True
app.add_url_rule("/quote/<int:number>", "quote", lambda number: note(), methods=["GET", "POST"])
app.add_url_rule("/fail", "fail", fail)
shop.add_url_rule("/items/<name>", "item", lambda name: note())
app.register_blueprint(shop, url_prefix="/shop")
for status in 404, 405:
    app.register_error_handler(status, lambda error: (note(), error.code))

AMENDED = [flask.Flask]
EXPECTED = {
    "POST /quote/7": "endpoint=POST /quote/<int:number>",
    "GET /shop/items/pen": "endpoint=GET /shop/items/<name>",
    "GET /secret": "endpoint=GET (no route)",
    "MADEUP /quote/7": "endpoint=OTHER (no route)",
}


def call(request):
    return wsgi(app, *request.split())
