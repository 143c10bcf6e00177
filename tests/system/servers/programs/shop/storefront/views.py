from django.http import JsonResponse

from shop import audit, catalogue, pages
from shop.forms import parse_payload


def product(request, sku):
    order = parse_payload(request.body)
    return JsonResponse({"order": order["id"], "length": len(pages.cached_page(sku))})


def search(request):
    return JsonResponse({"found": catalogue.search(parse_payload(request.body))})


def cart(request):
    return JsonResponse({"lines": parse_payload(request.body)["lines"]})


def checkout(request):
    order = parse_payload(request.body)
    audit.remember(order)
    try:
        return JsonResponse({"paid": catalogue.total(order)})
    finally:
        audit.forget(order)


def quote(request, customer):
    order = parse_payload(request.body)
    audit.remember(order)
    price = catalogue.total(order)
    return JsonResponse({"customer": customer, "price": price})
