"""`go tool pprof` gives the same totals by line."""

import re
from collections import Counter

import pytest

FIELDS = {
    "inuse_space": "live_bytes",
    "inuse_objects": "live_count",
    "alloc_space": "allocated_bytes",
    "alloc_objects": "allocated_count",
}
EVERY_LINE = ("-top", "-lines", "-nodecount=0", "-nodefraction=0")


def flat_by_line(viewer, path, *flags):
    output = viewer("go", "tool", "pprof", *EVERY_LINE, *flags, path)
    totals = Counter()
    for flat, place in re.findall(r"^ *(\d+)B? +\S+% +\S+% +\S+ +\S+% +(.*)$", output, re.MULTILINE):
        totals[place] += int(flat)
    return totals


def place(stack):
    if not stack:
        return "(no stack)"
    function, file, line, _ = stack[0]
    return f"{function} {file}:{line}" if line else f"{function} {file}".rstrip()


@pytest.mark.parametrize("index", FIELDS)
def test_totals_by_line(dump, export, viewer, index):
    expected = Counter()
    for site in dump.sites():
        expected[place(site.stack)] += getattr(site, FIELDS[index])
    flags = [f"-sample_index={index}", *["-unit=B"] * index.endswith("space")]
    assert flat_by_line(viewer, export(dump, "a.pb.gz"), *flags) == expected
    assert expected.total() > 0


def test_a_label_tells_native_memory_apart(dump, export, viewer):
    shown = flat_by_line(viewer, export(dump, "a.pb.gz"), "-unit=B", "-tagfocus=kind=native")
    assert shown.total() == sum(site.live_bytes for site in dump.sites() if site.native)


def test_labels_are_tags(real, export, viewer):
    expected = Counter()
    for sample in real.samples():
        expected.update({value: sample.size for _, value in sample.labels})
    output = viewer("go", "tool", "pprof", "-tags", "-unit=B", export(real, "a.pb.gz"))
    shown = {value: float(amount) for amount, value in re.findall(r"([\d.]+)B \( *\S+%\): (.*)", output)}
    assert {value: shown[value] for value in ("POST /quote", "GET /", "late")} == expected
    assert "endpoint: Total" in output and "label.kind: Total" in output


def test_stack_samples(dump, export, viewer):
    expected = Counter(place(sample.stack) for sample in dump.samples(kind="stack"))
    path = export(dump, "a.pb.gz", "--kind", "stack")
    assert flat_by_line(viewer, path, "-sample_index=samples") == expected
    assert expected.total() > 0
