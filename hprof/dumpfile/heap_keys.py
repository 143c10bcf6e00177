"""The keys that stand for an embedder's addresses in the core and in dumps, as in core/sampler/embedder.h."""

ADDRESS_LIMIT = 1 << 50
MOST_HEAPS = 255
_MARK = 1 << 62


def key_of(heap: int, address: int) -> int:
    return _MARK | (heap * ADDRESS_LIMIT + address) << 4


def address_of(key: int) -> int:
    """A real address stands for itself."""
    return (key >> 4) % ADDRESS_LIMIT if key & _MARK else key
