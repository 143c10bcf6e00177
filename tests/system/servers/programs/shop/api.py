"""The FastAPI application. Quotes go into an outbox that nothing empties."""

from collections import deque
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request

from shop import catalogue, pages
from shop.forms import parse_payload


async def order_in(request: Request):
    return parse_payload(await request.body())


Order = Annotated[dict, Depends(order_in)]
router = APIRouter()


@router.post("/products/{sku}")
def product(sku: int, order: Order):
    return {"order": order["id"], "length": len(pages.cached_page(sku))}


@router.post("/search")
async def search(order: Order):
    return {"found": catalogue.search(order)}


@router.post("/cart")
async def cart(order: Order):
    return {"lines": len(order["lines"])}


@router.post("/checkout")
async def checkout(order: Order):
    return {"paid": catalogue.total(order)}


@router.post("/quote/{customer}")
async def quote(customer: int, order: Order, request: Request):
    request.app.state.outbox.append(order)
    return {"customer": customer, "price": catalogue.total(order)}


@asynccontextmanager
async def lifespan(app):
    app.state.outbox = deque()
    yield


app = FastAPI(lifespan=lifespan)
app.include_router(router)
