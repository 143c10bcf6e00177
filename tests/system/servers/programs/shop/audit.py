"""The orders that are being worked on."""

PENDING = {}


def remember(order):
    PENDING[order["id"]] = order


def forget(order):
    PENDING.pop(order["id"], None)
