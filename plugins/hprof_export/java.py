"""Java's binary heap dump (HPROF 1.0.2), with a class for each type and an instance for each object.

Readers work out sizes by Java's rules, so each instance states its true ones in fields. References with a
name that many objects of the type share are fields too, and the rest are in an array under `references`.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import hprof

from . import needs
from .java_fields import Fields, node_batches

_STRING, _LOAD_CLASS, _TRACE, _SEGMENT, _END = 0x01, 0x02, 0x05, 0x1C, 0x2C
_ROOT, _CLASS, _INSTANCE, _ARRAY = 0xFF, 0x20, 0x21, 0x22
_REFERENCE, _LONG = 2, 11
_EMPTY_TRACE = 1

_FIXED_FIELDS = (
    ("py_address", _LONG),
    ("py_size", _LONG),
    ("py_retained", _LONG),
    ("references", _REFERENCE),
)
_FIRST_CLASS_ID, _FIRST_OBJECT_ID = 1 << 36, 1 << 37  # strings have the ids below
_MAX_REFERENCES = 1 << 28  # of one object, whose array must fit a segment of 4 GiB

_ROOT_RECORD = np.dtype([("tag", "u1"), ("id", ">u8")])
_HEAD = [("tag", "u1"), ("id", ">u8"), ("trace", ">u4")]
_INSTANCE_HEAD = np.dtype([*_HEAD, ("class", ">u8"), ("count", ">u4")])
_ARRAY_HEAD = np.dtype([*_HEAD, ("count", ">u4"), ("class", ">u8")])


def write(dump: hprof.Dump, stream: BinaryIO) -> None:
    graph = needs.graph(dump)
    if np.diff(graph.first_edge).max() > _MAX_REFERENCES:
        raise hprof.Error(f"{dump.path} has an object with more references than a Java heap dump can hold")
    fields = Fields(graph)
    milliseconds = dump.record("process").get("time_ns", 0) // 10**6
    stream.write(b"JAVA PROFILE 1.0.2\0" + struct.pack(">IQ", 8, milliseconds))
    classes = _Classes(stream)
    class_ids = np.zeros(len(graph.types), np.uint64)
    for index in np.flatnonzero(fields.instances).tolist():
        named = [(name, _REFERENCE) for name in fields.names(index)]
        class_ids[index] = classes.add(graph.types[index].replace(".", "/") or "?", [*_FIXED_FIELDS, *named])
    _record(stream, _TRACE, struct.pack(">III", _EMPTY_TRACE, 0, 0))
    for description in classes.descriptions:
        _record(stream, _SEGMENT, description)
    named_roots = graph.edge_target[: graph.first_edge[1]]
    for nodes in np.unique(named_roots), graph.unrooted:
        for start in range(0, len(nodes), 1 << 20):
            _record(stream, _SEGMENT, _roots(nodes[start : start + (1 << 20)]))
    for batch in node_batches(graph):
        _record(stream, _SEGMENT, *_objects(graph, batch, fields, class_ids, classes.array))
    _record(stream, _END)


class _Classes:
    """Writes the names of classes at once, and keeps their descriptions for the heap's first segments."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._strings: dict[str, int] = {}
        self.descriptions: list[bytes] = []
        self._object = 0
        self._object = self.add("java/lang/Object")
        self.array = self.add("[Ljava/lang/Object;")
        self.add("java/lang/Class")
        # VisualVM takes the size of a pointer from these offsets, and needs the rest for retained sizes.
        self.add(
            "java/lang/Class$Atomic", statics=[("annotationDataOffset", 16), ("annotationTypeOffset", 24)]
        )
        reference = self.add("java/lang/ref/Reference", [("referent", _REFERENCE)])
        for kind in "Weak", "Soft", "Final", "Phantom":
            self.add(f"java/lang/ref/{kind}Reference", parent=reference)

    def add(
        self,
        name: str,
        fields: Sequence[tuple[str, int]] = (),
        statics: Sequence[tuple[str, int]] = (),
        parent: int = 0,
    ) -> int:
        serial = len(self.descriptions) + 1
        class_id = _FIRST_CLASS_ID + 8 * serial
        _record(
            self._stream,
            _LOAD_CLASS,
            struct.pack(">IQIQ", serial, class_id, _EMPTY_TRACE, self._string(name)),
        )
        head = (_CLASS, class_id, _EMPTY_TRACE, parent or self._object, 8 * len(fields), 0, len(statics))
        self.descriptions.append(
            struct.pack(">BQIQ40xIHH", *head)
            + b"".join(struct.pack(">QBq", self._string(static), _LONG, value) for static, value in statics)
            + struct.pack(">H", len(fields))
            + b"".join(struct.pack(">QB", self._string(field), kind) for field, kind in fields)
        )
        return class_id

    def _string(self, text: str) -> int:
        if text not in self._strings:
            string_id = self._strings[text] = len(self._strings) + 1
            _record(
                self._stream, _STRING, struct.pack(">Q", string_id), text.encode("utf-8", "backslashreplace")
            )
        return self._strings[text]


def _record(stream: BinaryIO, tag: int, *parts: bytes) -> None:
    stream.write(struct.pack(">BII", tag, 0, sum(map(len, parts))))
    stream.writelines(parts)


def _object_ids(nodes: NDArray[Any]) -> NDArray[Any]:
    """An object's array of references has its id plus 8."""
    return nodes.astype(np.uint64) * 16 + _FIRST_OBJECT_ID


def _roots(nodes: NDArray[Any]) -> bytes:
    records = np.empty(len(nodes), _ROOT_RECORD)
    records["tag"], records["id"] = _ROOT, _object_ids(nodes)
    return records.tobytes()


def _objects(
    graph: hprof.ObjectGraph, batch: slice, fields: Fields, class_ids: NDArray[Any], array_class: int
) -> Iterator[bytes]:
    ids, types = _object_ids(np.arange(batch.start, batch.stop)), graph.type[batch]
    word_counts = len(_FIXED_FIELDS) + fields.counts[types]
    starts = word_counts.cumsum() - word_counts
    words = np.zeros(word_counts.sum(), ">u8")

    owners, targets, positions = fields.place(batch)
    in_field = positions >= 0
    words[starts[owners[in_field]] + len(_FIXED_FIELDS) + positions[in_field]] = _object_ids(
        targets[in_field]
    )
    lengths = np.bincount(owners[~in_field], minlength=len(ids))
    has_array = lengths > 0
    fixed = graph.address[batch], graph.size[batch], graph.retained[batch], (ids + 8) * has_array
    for position, values in enumerate(fixed):
        words[starts + position] = values

    heads = _heads(_INSTANCE_HEAD, _INSTANCE, ids, class_ids[types], 8 * word_counts)
    yield _interleave(heads, word_counts, words)
    heads = _heads(_ARRAY_HEAD, _ARRAY, ids[has_array] + 8, array_class, lengths[has_array])
    yield _interleave(heads, lengths[has_array], _object_ids(targets[~in_field]).astype(">u8"))


def _heads(
    layout: np.dtype[Any], tag: int, ids: NDArray[Any], classes: NDArray[Any] | int, counts: NDArray[Any]
) -> NDArray[Any]:
    heads = np.empty(len(ids), layout)
    for field, values in {
        "tag": tag,
        "id": ids,
        "trace": _EMPTY_TRACE,
        "class": classes,
        "count": counts,
    }.items():
        heads[field] = values
    return heads


def _interleave(heads: NDArray[Any], word_counts: NDArray[Any], words: NDArray[Any]) -> bytes:
    """Each head followed by its share of the words."""
    lengths = np.stack([np.full(len(heads), heads.itemsize), 8 * word_counts], 1).ravel()
    is_head = np.repeat(np.tile([True, False], len(heads)), lengths)
    records = np.empty(len(is_head), np.uint8)
    records[is_head] = heads.view(np.uint8)
    records[~is_head] = words.view(np.uint8)
    return records.tobytes()
