"""The Celery application. It caches the terms of each quote, and no two quotes are alike."""

import functools

from celery import Celery

from shop import catalogue, pages
from shop.forms import parse_payload

app = Celery("shop")
app.conf.task_ignore_result = True


@functools.cache
def terms_for(order_id, note):
    return f"Order {order_id} is offered as follows. {note}"


@app.task
def product(sku, body):
    return parse_payload(body)["id"], len(pages.cached_page(sku))


@app.task
def search(body):
    return catalogue.search(parse_payload(body))


@app.task
def cart(body):
    return parse_payload(body)["lines"]


@app.task
def checkout(body):
    return catalogue.total(parse_payload(body))


@app.task
def quote(customer, body):
    order = parse_payload(body)
    terms = terms_for(order["id"], order["note"])
    return customer, catalogue.total(order), terms
