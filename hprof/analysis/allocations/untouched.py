"""Which sampled blocks have pages that were never touched, and so take no memory."""

from hprof.dumpfile.contents import Contents


def untouched(contents: Contents) -> dict[int, int]:
    """For large sampled blocks, by address, the bytes that are not resident."""
    pairs = contents.record("spaces").get("untouched")
    return {
        pair[0]: pair[1]
        for pair in (pairs if isinstance(pairs, list) else ())
        if isinstance(pair, list) and len(pair) == 2 and all(map(is_count, pair))
    }


def is_count(value: object) -> bool:
    """The reader leaves the `spaces` record unchecked, so each figure from it passes this first."""
    return type(value) is int and value >= 0
