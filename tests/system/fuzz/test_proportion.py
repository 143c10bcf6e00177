"""Files that are sound but say as much as they can in few bytes, or have the worst shape for an algorithm."""

import os
import resource
import subprocess

import pytest

import running
from fuzzing import raw_record
from handmade import encode_table
from hprof.dumpfile.write import HEADER, encode_record

ROWS = 100_000
IDS = range(1, ROWS + 1)
ADDRESSES = [16 * number for number in IDS]

# The bounds that docs/internals/dump-format.md states.
BASE_BYTES, BYTES_PER_BYTE = 1 << 30, 500
CPU_SECONDS = 90  # to tell a hang, or quadratic work, from the few seconds that the worst takes


def table(name, /, **columns):
    rows = max(len(values) for values in columns.values() if not isinstance(values, int))
    return encode_table(
        name, {key: [each] * rows if isinstance(each, int) else each for key, each in columns.items()}
    )


def heap(counts, targets, types=1, kind=1, name=0, roots=(16,), size=100):
    return (
        table(
            "types",
            id=IDS[: 1 if types == 1 else ROWS],
            name=[f"T{n}" for n in IDS[: 1 if types == 1 else ROWS]],
        )
        + table("objects", address=ADDRESSES, type=types, size=size, edges=counts)
        + table("edges", target=targets, kind=kind, name=name)
        + table("roots", address=roots)
    )


def deep_stacks():
    """Each row is a stack of the greatest depth, that shares all but one frame with the others."""
    return table("stacks", id=IDS, parent=[min(number - 1, 1023) for number in IDS], line=IDS)


def names():
    return table("names", id=IDS, text=[f"n{number}" for number in IDS])


SHAPES = {
    "bare objects": lambda: table("objects", size=[1] * ROWS),
    "bare samples": lambda: table("samples", size=[1] * ROWS),
    "bare sites": lambda: table("sites", live_bytes=[1] * ROWS),
    "bare types": lambda: table("types", name=[""] * ROWS) + table("objects", size=[1] * 1000),
    "a long timeline": lambda: table("timeline", time_ns=IDS) + table("collections", time_ns=IDS),
    "empty maps": lambda: raw_record("spaces", b"\x81\xa1x\xdd" + ROWS.to_bytes(4) + b"\x80" * ROWS),
    "deep sites": lambda: deep_stacks() + table("sites", stack=IDS, live_bytes=1 << 20),
    "deep samples": lambda: deep_stacks() + table("samples", stack=IDS, size=1 << 20),
    "deep threads": lambda: deep_stacks() + table("threads", thread_id=IDS, stack=1024),
    "one long name everywhere": lambda: (
        encode_record(
            "symbols",
            {
                "rows": 1,
                "columns": {"id": ["varint", b"\1"], "text": ["text", b"\x80\x80\x08" + b"x" * 2**17]},
            },
        )
        + table("stacks", id=IDS[:1024], parent=range(1024), function=1, file=1)
        + table("sites", stack=IDS[:1024], live_bytes=1 << 20)
    ),
    "a ring of frames": lambda: (
        table("stacks", id=IDS, parent=[*IDS[1:], 1]) + table("sites", stack=IDS, live_bytes=1)
    ),
    "a ring of types": lambda: heap(1, [*ADDRESSES[1:], 16], types=IDS, roots=[0]),
    "a chain of names": lambda: names() + heap(1, [*ADDRESSES[1:], 0], name=IDS),
    "a ladder": lambda: heap(2, [16 * n + step for n in IDS for step in (16, -16)], kind=6),
    "a star of types": lambda: names() + heap([ROWS] + [0] * (ROWS - 1), ADDRESSES, types=IDS, name=IDS),
    "only roots": lambda: heap(1, ADDRESSES, types=IDS, roots=ADDRESSES, size=1 << 20),
    "one object a root many times": lambda: heap([ROWS] + [0] * (ROWS - 1), ADDRESSES, roots=[16] * ROWS),
    "only garbage": lambda: heap(1, ADDRESSES, types=IDS, roots=[0], size=1 << 20),
    "many spaces": lambda: encode_record(
        "spaces",
        {
            "rss_bytes": 1 << 40,
            "measured": [{"path": f"malloc/{n}", "resident_bytes": 1 << 20} for n in IDS[:20_000]],
            "provided": [{"path": f"{n}", "resident_bytes": 1000} for n in IDS[:20_000]],
        },
    ),
}
GRAPH_SHAPES = ["a ring of types", "a star of types", "one object a root many times"]
CASES = [
    *((shape, "report --json") for shape in SHAPES if shape != "a ring of frames"),
    *(
        (shape, "report --html page.html")
        for shape in ("a long timeline", "one long name everywhere", "only roots")
    ),
    *((shape, f"export -o a.{name}") for shape in GRAPH_SHAPES for name in ("heapsnapshot", "hprof")),
    ("a ring of frames", "export -o a.heapprofile"),
    ("one long name everywhere", "export --format collapsed -o -"),
]


def limit():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.mark.parametrize(("shape", "command"), CASES)
def test_memory_follows_the_size_of_the_file(tmp_path, shape, command):
    data = (
        HEADER
        + encode_record("process", {"pid": 1, "rss_bytes": 1 << 30})
        + SHAPES[shape]()
        + encode_record("end", {})
    )
    (tmp_path / "a.hpdump").write_bytes(data)
    with subprocess.Popen(
        [*running.HPROF, *command.split(), "a.hpdump"],
        cwd=tmp_path,
        env=running.environment(OPENBLAS_NUM_THREADS=1),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=limit,
    ) as child:
        message = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 2) and message.count("\n") == child.returncode // 2, message
    assert "not enough memory" not in message and "exporter failed" not in message
    assert usage.ru_maxrss * 1024 < BASE_BYTES + BYTES_PER_BYTE * len(data)
