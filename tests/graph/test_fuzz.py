"""A short fuzz of a handmade dump. tests/system/fuzz runs longer, and on a real process's files."""

from fuzzing import fuzz
from sample_heap import sample_heap


def test_any_variation_gives_a_result_or_a_clear_error(tmp_path):
    statuses = fuzz(sample_heap().write(tmp_path / "sound.hpdump"), first_seed=0, count=100)
    assert statuses[0] > 80 and statuses[2] > 10, "the variations should both pass the reader and trip it"
