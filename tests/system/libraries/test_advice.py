"""Advice on pandas' columns and torch's views saves what it promises. The libraries themselves get none."""

import pytest

from savings.advised import Advised

CASES = {
    "object_columns": ("category", "and then a `.copy()` of the frame"),  # nor are its strings promised again
    "series": ("category", "The 300,000 strings in SERIES have 4 values"),
    "as_pandas_reads_it": (
        "category",
        "The 1,200,000 strings in column 1 of AS_PANDAS_READS_IT have 4 values",
    ),
    "tensors": ("view", "`view.clone()`"),
}


@pytest.fixture(scope="module")
def advised(tmp_path_factory):
    # Arrow's own allocator gives freed pages back only after a while.
    folder = tmp_path_factory.mktemp("advice")
    return Advised(folder, "frames.py", [*CASES, "lean"], ARROW_DEFAULT_MEMORY_POOL="system")


@pytest.mark.parametrize("case", CASES)
def test_the_change_saves_what_was_promised(advised, case):
    advised.check(case, *CASES[case])


def test_there_is_no_other_advice_and_none_after_the_changes(advised):
    assert len(advised.reports["before"]["advice"]) == len(CASES)
    assert advised.reports["after"]["advice"] == []
