"""Unpacks the files that released versions wrote."""

import gzip
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "compat/fixtures"


def unpack(name, folder):
    path = folder / name
    path.write_bytes(gzip.decompress((FIXTURES / f"{name}.gz").read_bytes()))
    return path
