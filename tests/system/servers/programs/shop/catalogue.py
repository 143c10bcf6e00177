"""The products, which are loaded once: 200 MiB."""

from dataclasses import dataclass


@dataclass
class Product:
    sku: int
    name: str
    price: float
    description: str


def load():
    return {
        sku: Product(sku, f"Product {sku}", 1 + sku % 97 / 4, f"{sku:05} is a fine thing. " * 220)
        for sku in range(40_000)
    }


ITEMS = load()


def total(order):
    return sum(ITEMS[line["sku"]].price * line["quantity"] for line in order["lines"])


def search(order):
    return sorted(ITEMS[line["sku"]].name for line in order["lines"])
