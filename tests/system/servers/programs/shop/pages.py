"""Product pages, and two caches for them."""

import functools
import threading
from collections import OrderedDict

from shop.catalogue import ITEMS

CACHED_PAGES = 80


def render(sku):
    related = (ITEMS[(sku + step) % len(ITEMS)] for step in range(48))
    return "".join(f"<h2>{product.name}</h2><p>{product.description}</p>" for product in related)


@functools.lru_cache(maxsize=CACHED_PAGES)
def cached_page(sku):
    return render(sku)


class PageCache:
    def __init__(self):
        self._pages, self._lock = OrderedDict(), threading.Lock()

    def get(self, sku):
        with self._lock:
            if sku not in self._pages:
                self._pages[sku] = render(sku)
                if len(self._pages) > CACHED_PAGES:
                    self._pages.popitem(last=False)
            self._pages.move_to_end(sku)
            return self._pages[sku]
