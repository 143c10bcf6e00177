"""A program may unpack a named tuple, so none of them can gain a field."""

import copy
import pickle

import pytest

import hprof

LENGTHS = {
    "AllocationEvent": 11,
    "CodeEvent": 8,
    "DumpEvent": 5,
    "Exporter": 3,
    "Frame": 4,
    "GCEvent": 6,
    "LeakEvent": 5,
    "MoveEvent": 6,
    "OOMEvent": 4,
    "Option": 7,
    "Sample": 13,
    "Site": 9,
    "SliceEvent": 6,
}


def test_each_named_tuple_has_the_length_that_it_was_released_with():
    public = {name: getattr(hprof, name) for name in hprof.__all__}
    assert {name: len(each._fields) for name, each in public.items() if hasattr(each, "_fields")} == LENGTHS


@pytest.mark.parametrize("name", ["AllocationEvent", "Sample", "Site"])
def test_labels_are_beside_the_fields_and_go_with_every_copy(name):
    fields, labels = tuple(range(LENGTHS[name])), (("endpoint", "GET /"),)
    plain = getattr(hprof, name)(*fields)
    marked = plain._replace(labels=labels)
    assert (plain.labels, marked) == ((), fields)
    for each in (marked._replace(heap="other"), copy.copy(marked), pickle.loads(pickle.dumps(marked))):
        assert (type(each), each.labels) == (type(plain), labels)
