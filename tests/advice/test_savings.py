"""Each kind of advice names its objects, and making the change saves what was promised."""

import pytest

from savings.advised import Advised

CASES = {
    "few_values": ("duplicates", "The 120,000 strings in FEW_VALUES[…].country have 4 values"),
    "many_values": ("duplicates", "% of the 100,000 strings in MANY_VALUES[…] are copies"),
    "blobs": ("duplicates", "The 60 bytes objects in BLOBS[…] have 3 values."),
    "instances": ("slots", "The 160,000 Point objects, as in INSTANCES[…], have no `__slots__`"),
    "dicts": ("same_keys", "The 60,000 dicts in DICTS[…] have the same 3 keys"),
    "parsed_dicts": ("same_keys", "have the same 3 keys"),  # its keys are not promised again as copies
    "floats": (
        "numbers",
        'The list FLOATS has 250,000 numbers, each an object. Keep them in an `array.array("d")`',
    ),
    "rows_of_ints": ("numbers", "The 2,500 lists in ROWS_OF_INTS[…] have about 2"),
    "pixels": ("numbers", '`array.array("h")`'),
    "memoryviews": ("view", "`bytes(view)`"),
    "array_views": ("view", "8 arrays in ARRAY_VIEWS[…] are views of 2% of 8 buffers"),
    "unused_sets": ("empty", "% of the 40,000 sets in UNUSED_SETS[…] are empty"),
    "unused_deques": ("empty", "The 10,000 deques in UNUSED_DEQUES[…] are empty"),
    "emptied_dict": ("empty", "The dict EMPTIED_DICT has 200 entries"),
    "sparse_list": ("empty", "The list SPARSE_LIST is 99% `None`"),
}


@pytest.fixture(scope="module")
def advised(tmp_path_factory):
    return Advised(tmp_path_factory.mktemp("savings"), "wasteful.py", CASES)


@pytest.mark.parametrize("case", CASES)
def test_the_change_saves_what_was_promised(advised, case):
    advised.check(case, *CASES[case])


def test_there_is_no_other_advice_and_none_after_the_changes(advised):
    assert len(advised.reports["before"]["advice"]) == len(CASES)
    assert advised.reports["after"]["advice"] == []
