"""A file that is not a sound dump gets one line that names the cause; a cut one gives what it has."""

import gzip
import json
import os
import re

import msgpack
import pytest

import hprof
import running
from fuzzing import raw_record
from handmade import encode_table
from hprof.cli import main
from hprof.dumpfile.read import read
from hprof.dumpfile.write import HEADER, encode_record
from sample_heap import sample_heap

WHOLE = sample_heap().encode()
END = encode_record("end", {})


def dump_of(*records):
    return HEADER + encode_record("process", {"pid": 1}) + b"".join(records) + END


def chunk(table, rows, **columns):
    return encode_record(table, {"rows": rows, "columns": columns})


def record_starts():
    unpacker = msgpack.Unpacker()
    unpacker.feed(WHOLE)
    return [unpacker.tell() for _ in unpacker][:-1]


BAD_FILES = {
    "is empty": b"",
    "was cut inside its header": HEADER[:5],
    "is not an hprof dump or recorder file": b"print('hello')\n",
    "it is a Java heap dump": b"JAVA PROFILE 1.0.2\0" + bytes(12),
    "it is a .heapsnapshot file": b'{"snapshot":{"meta":{}}}',
    "compressed with gzip": gzip.compress(WHOLE),
    "has format version 2, newer": msgpack.packb(["hprof-dump", 2]) + WHOLE[len(HEADER) :],
    "has format version 70000, newer": msgpack.packb(["hprof-dump", 70000]),
    "header has no version": msgpack.packb(["hprof-dump", "one"]),
    "the checksum of a 'process' record is wrong": WHOLE.replace(b"app.py", b"ape.py", 1),
    "no record starts here": WHOLE + WHOLE,
    "a record follows the end record": WHOLE + END,
    "a record's length is wrong": HEADER + b"\x93\xa3end\xc6\xff\xff\xff\xff",
    "does not hold a msgpack map": dump_of(raw_record("spaces", b"\xdd\x00\xff\xff\xff" * 1000)),
    "'rss_bytes' has a value that it can't have": dump_of(encode_record("process", {"rss_bytes": "much"})),
    "does not hold one value for each row": dump_of(chunk("objects", 2**30, size=["varint", b"\1"])),
    "no column that can be read": dump_of(chunk("objects", 2**30)),
    "passes the limit of 2,147,483,632 rows": dump_of(chunk("objects", 2**40, size=["varint", b"\1"])),
    "passes the limit of 64 columns": dump_of(*(encode_table("timeline", {f"c{n}": [1]}) for n in range(65))),
    "has the unknown coding 'zstd'": dump_of(chunk("objects", 1, size=["zstd", b"\1"])),
    "can't have the coding 'text'": dump_of(encode_table("objects", {"size": ["big"]})),
    "has a number out of range": dump_of(encode_table("sites", {"live_bytes": [2**63]})),
    "it should have 3 objects, but has 0": HEADER + encode_record("end", {"objects": 3}),
    "objects and references don't add up": dump_of(encode_table("objects", {"edges": [5]})),
    "larger than any memory": dump_of(encode_table("objects", {"size": [2**62] * 4})),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_the_cause_is_named_in_one_line(tmp_path, capfd, cause):
    path = tmp_path / "bad.hpdump"
    path.write_bytes(BAD_FILES[cause])
    assert main(["report", str(path)]) == 2
    out, err = capfd.readouterr()
    assert out == ""
    assert re.fullmatch(f"hprof: {re.escape(str(path))} .*{re.escape(cause)}.*\n", err)


def test_a_missing_file_in_a_real_process(tmp_path):
    done = running.hprof(tmp_path, "report", "gone.hpdump", status=2)
    assert (done.stdout, done.stderr) == ("", "hprof: gone.hpdump does not exist\n")


def test_load_raises_dump_error(tmp_path):
    (tmp_path / "empty.hpdump").touch()
    with pytest.raises(hprof.DumpError, match="is empty"):
        hprof.load(tmp_path / "empty.hpdump")


def test_a_graph_that_failed_is_not_tried_again(tmp_path, monkeypatch):
    (path := tmp_path / "bad.hpdump").write_bytes(BAD_FILES["objects and references don't add up"])
    dump = hprof.load(path)
    for _ in range(2):
        with pytest.raises(hprof.DumpError, match="don't add up"):
            dump.report()

    def interrupt(self):
        raise KeyboardInterrupt

    path.write_bytes(WHOLE)
    dump = hprof.load(path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hprof.analysis.graph.columns.Columns._link", interrupt)
        dump.report()
    with pytest.raises(hprof.DumpError, match="was interrupted: load it again"):
        dump.report()


def test_no_changed_byte_goes_unnoticed(tmp_path):
    path = tmp_path / "changed.hpdump"
    with open(path, "wb", buffering=0) as file:
        for offset in [*range(0, len(WHOLE), 3), *range(len(WHOLE) - 40, len(WHOLE))]:
            changed = bytearray(WHOLE)
            changed[offset] ^= 1 << offset % 8
            os.pwrite(file.fileno(), changed, 0)
            with pytest.raises(hprof.DumpError):
                read(path)


def test_a_cut_anywhere_is_not_damage(tmp_path):
    path = tmp_path / "cut.hpdump"
    path.write_bytes(WHOLE)
    for length in range(len(WHOLE) - 1, len(HEADER) - 1, -3):
        os.truncate(path, length)
        assert not read(path).complete


@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_cut_dump_reports_what_it_has(tmp_path, capfd, zeros):
    """Zeros are what a file system that lost power can leave in place of the last writes."""
    path, reports = tmp_path / "cut.hpdump", []
    for length in [start + extra for start in record_starts()[1:] for extra in (0, 17)]:
        path.write_bytes(WHOLE[:length] + bytes(zeros))
        assert main(["report", str(path), "--json"]) == 0, capfd.readouterr().err
        reports.append(json.loads(capfd.readouterr().out))
    assert not any(report["complete"] for report in reports)
    assert all(report["process"]["pid"] == 412 for report in reports)
    assert any(report["heap"] is None and report["sites"][:1] != [] for report in reports)
    assert reports[-1]["sites"][0]["live_bytes"] == 4_000_000
    assert reports[-1]["heap"]["bytes"] > 4_000_000
