"""The Flask application. Its history of quotes, which only the factory's closures know, is never trimmed."""

from flask import Flask, request

from shop import catalogue
from shop.forms import parse_payload
from shop.pages import PageCache


class History:
    def __init__(self):
        self.entries = []

    def record(self, order):
        self.entries.append(order)

    def latest(self):
        return [order["id"] for order in self.entries[-3:]]


def create_app():
    app, history, cache = Flask(__name__), History(), PageCache()

    @app.post("/products/<int:sku>")
    def product(sku):
        order = parse_payload(request.data)
        return {"order": order["id"], "length": len(cache.get(sku))}

    @app.post("/search")
    def search():
        return {"found": catalogue.search(parse_payload(request.data))}

    @app.post("/cart")
    def cart():
        return {"lines": parse_payload(request.data)["lines"], "recent": history.latest()}

    @app.post("/checkout")
    def checkout():
        return {"paid": catalogue.total(parse_payload(request.data))}

    @app.post("/quote/<int:customer>")
    def quote(customer):
        order = parse_payload(request.data)
        history.record(order)
        return {"customer": customer, "price": catalogue.total(order)}

    return app
