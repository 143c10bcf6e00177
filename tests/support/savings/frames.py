"""As wasteful.py, for pandas and torch. They are in tests/system/libraries/requirements.txt."""

import sys

import pandas as pd
from wasteful import COUNTRIES, FIXED, measure

ROWS = 1_200_000


def countries(rows=ROWS):
    return [COUNTRIES[n % 4].title() for n in range(rows)]


def as_pandas_reads_it():
    frame = pd.DataFrame({"price": range(ROWS), "country": countries()})
    return frame.astype({"country": "category"}) if FIXED else frame


def object_columns():
    columns = {"user": [f"user {n}" for n in range(300_000)], "country": countries(300_000)}
    frame = pd.DataFrame(columns, dtype=object).copy()
    return frame.astype({"country": "category"}).copy() if FIXED else frame


def series():
    strings = pd.Series(countries(300_000), dtype="string[python]")
    return strings.astype("category") if FIXED else strings


def tensors():
    heads = (sys.modules["torch"].ones(1000, 1000)[:10] for _ in range(6))
    return [head.clone() if FIXED else head for head in heads]


def lean():
    whole = sys.modules["torch"].ones(4000, 1000)
    frame = pd.DataFrame({"user": [f"user {n}" for n in range(ROWS // 4)]})
    return whole, whole[:10], frame


if "tensors" in sys.argv:
    import torch  # noqa: F401
pd.DataFrame({"warm": countries(10)}).astype("category").copy()
measure(globals())
