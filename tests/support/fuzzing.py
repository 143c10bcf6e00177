"""Gives seeded variations of a dump or a recorder file to the commands that read one.

    python fuzzing.py FILE FIRST_SEED COUNT

Each must end in a result or in one line that names the cause, within bounds of CPU time and memory.
The first that does not is left in the current folder, and the exit status is not 0.
"""

import contextlib
import copy
import faulthandler
import io
import json
import random
import resource
import signal
import struct
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import msgpack

import running
from handmade import encode_table
from hprof.cli import main
from hprof.dumpfile.read import read
from hprof.dumpfile.schema import TABLES
from hprof.dumpfile.write import HEADER, encode_record

CPU_SECONDS = 20  # for one command; a sound file takes well under one
EXTRA_BYTES = 512 << 20  # of peak resident memory, above what the sound file took

NUMBERS = [
    0,
    1,
    2,
    3,
    6,
    11,
    15,
    32,
    64,
    127,
    255,
    256,
    2**16,
    2**31 - 1,
    2**31,
    2**32,
    2**53,
    2**62,
    2**63 - 1,
]
TEXTS = ["", ".", "/", "\0", "\n\x1b[2J", "\ud800", "[/bold]", "</script>", "{}%s", "é" * 900, "/dev/null"]
TEXTS += [
    "dict",
    "list",
    "type",
    "module",
    "function",
    "(frame)",
    "(thread)",
    "__dict__",
    "killed",
    "near_limit",
]
JUNK = [None, True, -1, 2**64 - 1, 0.5, float("nan"), b"", [], {}, [[]], {"": {}}, *NUMBERS, *TEXTS]
FORMATS = ["heapsnapshot", "heaptimeline", "heapprofile", "pprof", "trace", "collapsed", "hprof"]


def fuzz(path, first_seed, count):
    """Run in a process of its own, and return how often each exit status came."""
    done = running.run([sys.executable, __file__, path.name, first_seed, count], path.parent)
    return {int(status): times for status, times in json.loads(done.stdout).items()}


def raw_record(kind, payload):
    """A record with a right checksum, whatever its payload."""
    body = b"\x93" + msgpack.packb(kind) + struct.pack(">BI", 0xC6, len(payload)) + payload
    return body + struct.pack(">BI", 0xCE, zlib.crc32(body))


class DumpVariations:
    """Most keep the checksums and the codings right, so as to reach the analysis behind the reader."""

    def __init__(self, path):
        contents = read(path)
        self.maps = contents.maps
        self.tables = {
            name: {
                column: [*values] if isinstance(values, list) else values.tolist()
                for column, values in table.items()
            }
            for name, table in contents.tables.items()
        }
        self.encoded = {name: encode_table(name, columns) for name, columns in self.tables.items()}

    def make(self, rng):
        maps, tables = copy.deepcopy(self.maps), {}
        for _ in range(rng.choice([1, 1, 2, 4, 12])):
            if rng.random() < 0.25:
                change_value(rng, maps[rng.choice(list(maps))])
            else:
                name = rng.choice(
                    [*self.tables, *self.tables.keys() & {"objects"}, *self.tables.keys() & {"edges"}]
                )
                if name not in tables:
                    tables[name] = {column: [*values] for column, values in self.tables[name].items()}
                change_table(rng, tables[name])
        records = [encode_record(kind, fields) for kind, fields in maps.items() if kind != "end"]
        records += (
            self.encoded | {name: encode_table(name, table) for name, table in tables.items()}
        ).values()
        if rng.random() < 0.3:
            change_records(rng, records)
        data = HEADER + b"".join(records) + encode_record("end", {}) * (rng.random() < 0.5)
        return change_bytes(rng, data, range(len(data))) if rng.random() < 0.05 else data


class RecorderVariations:
    """Most of a recorder file is unused, so changes go near the bytes that are not zero."""

    def __init__(self, path):
        self.data = path.read_bytes()
        words = memoryview(self.data)[: len(self.data) // 8 * 8].cast("Q")
        self.used = [8 * position for position, word in enumerate(words) if word]

    def make(self, rng):
        data = self.data
        for _ in range(rng.choice([1, 1, 1, 2, 8])):
            data = change_bytes(rng, data, rng.choice([range(0, 512, 4), self.used[:200], self.used]))
        return data


def change_value(rng, holder):
    keys = list(holder) if isinstance(holder, dict) else range(len(holder))
    if not keys:
        return
    key = rng.choice(keys)
    value = holder[key]
    if value and isinstance(value, dict | list) and rng.random() < 0.85:
        change_value(rng, value)
    elif rng.random() < 0.25:
        del holder[key]
    else:
        alike = {int: NUMBERS, str: TEXTS, type(None): NUMBERS}.get(type(value), JUNK)
        holder[key] = copy.deepcopy(rng.choice(rng.choice([alike, alike, JUNK])))


def change_table(rng, columns):
    values = columns[rng.choice(list(columns))]
    if not values:
        return
    start = rng.randrange(len(values))
    some = slice(start, start + rng.choice([1, 1, 3, 50]))
    rows = range(len(values))[rng.choice([some, some, slice(None)])]
    odd = TEXTS if isinstance(values[0], str) else NUMBERS
    match rng.randrange(6):
        case 0:
            for column in columns.values():
                del column[some]
        case 1:
            for column in columns.values():
                column += column[some]
        case 2:
            rng.shuffle(values)
        case 3:
            values[rows.start : rows.stop] = [rng.choice(odd)] * len(rows)
        case 4:
            values[rows.start : rows.stop] = rng.choices(odd, k=len(rows))
        case 5:  # ids and addresses from the same table make cycles
            alike = [column for column in columns.values() if type(column[0]) is type(values[0])]
            values[rows.start : rows.stop] = rng.choices(rng.choice(alike), k=len(rows))


def change_records(rng, records):
    position = rng.randrange(len(records))
    match rng.randrange(5):
        case 0:
            del records[position]
        case 1:
            records.append(records[position])
        case 2:
            rng.shuffle(records)
        case 3:
            del records[position:]
        case 4:
            unpacker = msgpack.Unpacker()
            unpacker.feed(records[position])
            kind, payload, _ = next(unpacker, ("end", b"\x80", 0))
            kind = rng.choice([kind, kind, rng.choice(list(TABLES))])
            records[position] = raw_record(kind, change_bytes(rng, payload, range(len(payload))))


def change_bytes(rng, data, places):
    at = rng.choice(places) if data else 0
    if rng.random() < 0.03:
        return data[:at]
    other = rng.choice(places)
    number = rng.choice([*NUMBERS, 2**32 - 1, 2**64 - 1]).to_bytes(8, "little")
    new = rng.choice([rng.randbytes(1), rng.randbytes(8), number, number[:4], data[other : other + 8]])
    at += rng.choice([0, 0, 4])
    return (data[:at] + new + data[at + len(new) :])[: len(data)]


def commands(rng, sound, changed):
    yield ["report", changed, *rng.choice([[], ["--json"]])]
    yield rng.choice(
        [
            *(["export", changed, "--format", name, "-o", "exported"] for name in FORMATS),
            ["report", changed, "--kind", "object", "--time-origin", "1ms", "--not-truncated"],
            ["report", changed, "--html", "page.html"],
            ["report", str(Path(changed).parent)],
            ["why", changed, rng.choice(["dict", "str"])],
            ["diff", sound, changed],
        ]
    )


def check(command):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", errors) for errors in ("strict", "backslashreplace"))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(command)
    signal.setitimer(signal.ITIMER_PROF, 0)
    err.flush()
    message = err.buffer.getvalue().decode()
    assert status in (0, 2), status
    assert message.count("\n") in ((1,) if status else (0, 1)), message
    assert not any(words in message for words in ("exporter failed", "not enough memory", "--help`")), message
    if status == 0 and "--json" in command:
        json.dumps(json.loads(out.buffer.getvalue()), allow_nan=False)
    return status


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def run(sound, seeds):
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    warnings.simplefilter("error", RuntimeWarning)
    variations = (RecorderVariations if sound.suffix == ".hprec" else DumpVariations)(sound)
    assert check(["report", str(sound)]) == 0
    most_bytes = peak_bytes() + EXTRA_BYTES
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 4 * EXTRA_BYTES,) * 2)
    changed = Path("changed", sound.name)
    changed.parent.mkdir(exist_ok=True)
    statuses = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        changed.write_bytes(variations.make(rng))
        for command in commands(rng, str(sound), str(changed)):
            Path("last-command").write_text(f"seed {seed}: hprof {' '.join(command)}\n")
            statuses[check(command)] += 1
            assert peak_bytes() < most_bytes
    return statuses


if __name__ == "__main__":
    first = int(sys.argv[2])
    print(json.dumps(run(Path(sys.argv[1]), range(first, first + int(sys.argv[3])))))
