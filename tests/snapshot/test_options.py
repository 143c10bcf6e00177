"""Each [dump] option has its effect, and a snapshot calls none of the program's code."""

import functools
import gc
import hashlib
import secrets
import zlib

import pytest

import hprof
from builds import with_gil_only
from dumps import Seen, look
from hprof.dumpfile.read import read
from hprof.dumpfile.schema import EdgeKind
from running import hprof as run_hprof
from running import python, script


class Node:
    pass


def test_values_and_keys_are_shown_only_when_not_private(tmp_path):
    text, data, number, fraction = (
        "".join(["some ", "tëxt"]),
        bytes([65, 0]),
        int("-123456789012"),
        float("0.1"),
    )
    table = {text: [data, number, fraction]}
    values = [id(text), id(data), id(number), id(fraction)]
    private = look(tmp_path, numeric_values=True)
    assert [private.name(value) for value in values] == ["", "", "", ""]
    assert [edge.name for edge in private.edges(id(table))] == ["", ""]
    shown = look(tmp_path, private=False)
    assert [shown.name(value) for value in values] == ["some tëxt", "A\\x00", "", ""]
    assert (EdgeKind.VALUE, "some tëxt", id(table[text]), False) in shown.edges(id(table))
    assert [shown.column("size", value) for value in values] == [private.column("size", v) for v in values]
    numeric = look(tmp_path, private=False, numeric_values=True)
    assert [numeric.name(value) for value in values[2:]] == ["-123456789012", "0.1"]


def test_full_gc_collects_first(tmp_path):
    gc.disable()
    try:
        node = Node()
        node.itself = node
        del node
        assert len(look(tmp_path).instances("Node")) == 1
        assert look(tmp_path, full_gc=True).instances("Node") == []
    finally:
        gc.enable()


def test_simplify_leaves_out_shared_constants(tmp_path):
    items = [None, True, 7, ..., 1.5]
    assert len(look(tmp_path).edges(id(items))) == 5
    simple = look(tmp_path, simplify=True)
    assert [edge.target for edge in simple.edges(id(items))] == [id(items[4])]
    assert simple.node(id(None)) == 0


@with_gil_only("the constants of code are immortal, and so no part of it")
def test_without_internals_code_takes_in_its_parts(tmp_path):
    code = compile(f"lambda: {'long text ' * 1000!r}", "<test>", "eval")
    inner = id(code.co_consts[0])
    hprof.snapshot(tmp_path / "whole.hpdump")
    folded, whole = look(tmp_path, internals=False), Seen(tmp_path / "whole.hpdump")
    assert whole.node(inner) and not folded.node(inner)
    assert whole.column("size", id(code)) < 1000 < 10_000 < folded.column("size", id(code))
    assert int(folded.graph.size[:].sum()) == pytest.approx(int(whole.graph.size[:].sum()), rel=0.05)
    assert folded.graph.node_count < whole.graph.node_count


def test_sync_keeps_other_threads_still_until_the_dump_is_written(tmp_path):
    source = """
        import os, threading, time, hprof
        heap = [[n] for n in range(200_000)]
        seen, done = set(), False

        def watch():
            while not done:
                with open(f"/proc/self/task/{os.getpid()}/children") as file:
                    seen.update(file.read().split())
                time.sleep(0.0005)

        thread = threading.Thread(target=watch)
        thread.start()
        while not seen:  # without sync, the other thread runs while there is a child
            hprof.snapshot("heap.hpdump")
        ticks = []
        done = True
        thread.join()

        def tick():
            while True:
                ticks.append(os.fstat(file.fileno()).st_size)
                time.sleep(0.0005)

        with open("sync.hpdump", "wb", buffering=0) as file:
            threading.Thread(target=tick, daemon=True).start()
            size = hprof.snapshot(file, sync=True).size_bytes
            # One look may have begun before the pause.
            assert len([each for each in ticks if 0 < each < size]) <= 1
            os._exit(0)
    """
    python(tmp_path, source)
    assert Seen(tmp_path / "sync.hpdump").contents.maps["options"]["sync"] is True


def test_with_too_little_headroom_a_dump_goes_sync_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("hprof.system.limits.headroom", lambda: 1 << 20)
    assert hprof.snapshot(tmp_path / "heap.hpdump", sync=False).status == "complete"
    assert Seen(tmp_path / "heap.hpdump").contents.maps["options"]["sync"] is True


def test_the_config_sets_the_options_without_a_profiler_too(tmp_path, monkeypatch):
    monkeypatch.setenv("HPROF_DUMP_SIMPLIFY", "true")
    assert look(tmp_path).node(id(None)) == 0


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"privat": False}, "no option privat.*private"),
        ({"sync": "perhaps"}, "option sync"),
        ({"progress": 3}, "progress takes a function"),
        ({"format": "heapsnapsho"}, "no format heapsnapsho.*heapsnapshot"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, options, cause):
    with pytest.raises(hprof.ConfigError, match=cause):
        hprof.snapshot(tmp_path / "heap.hpdump", **options)
    assert list(tmp_path.iterdir()) == []


def test_no_method_of_any_object_is_called(tmp_path):
    source = """
        import os, hprof
        armed = False
        names = "sizeof repr str eq hash len iter getattr getattribute bool index dir format".split()

        def trap(base, name):
            def method(*arguments):
                if armed:
                    os.mkdir(f"called {name}")
                    os._exit(3)
                return getattr(base, name)(*arguments)
            return method

        def traps(base):
            return {f"__{name}__": trap(base, f"__{name}__") for name in names}

        Meta = type("Meta", (type,), traps(type))
        hidden = {name: property(trap(object, name)) for name in ("__class__", "__dict__")}
        bases = (object, dict, list, str, int, bytes)
        things = [Meta("Hostile", (base,), traps(base) | hidden)() for base in bases]
        keyed = {things[0]: 1, things[3]: 2, things[4]: 3}
        armed = True
        hprof.snapshot("heap.hpdump", private=False, numeric_values=True)
        armed = False
    """
    python(tmp_path, source)
    assert not list(tmp_path.glob("called*"))
    assert len(Seen(tmp_path / "heap.hpdump").instances("Hostile")) == 6


def hashes_of(secret):
    """The usual ones, and FNV-1a, by which the walk looks up names."""
    fnv = functools.reduce(lambda h, byte: (h ^ byte) * 0x100000001B3 % 2**64, secret, 0xCBF29CE484222325)
    names = ("md5", "sha1", "sha256", "sha512", "blake2b", "blake2s", "sha3_256")
    return [fnv.to_bytes(8), *(hashlib.new(name, secret).digest() for name in names)]


def forms_of(digest):
    """Its first eight bytes in either order, as text, and as a dump's varint."""
    head = digest[:8]
    for number in (int.from_bytes(head), int.from_bytes(head, "little")):
        yield from (number.to_bytes(8), b"%016x" % number, b"%d" % number)
        yield bytes(number >> shift & 0x7F | 0x80 for shift in range(0, 49, 7))


def test_a_private_marker_is_in_no_file_that_hprof_writes(tmp_path):
    marker = f"secret{secrets.token_hex(8)}"
    source = """
        import collections, os, shutil, sys, threading, types, hprof
        marker = sys.argv[1]

        class Record:
            pass

        record, local = Record(), threading.local()
        setattr(record, marker, 1)
        setattr(local, marker, 1)
        HOARD = {f"{marker} {n}": [marker * 50 + str(n), marker.encode() * 50] for n in range(8000)}
        kept = [
            bytearray(marker.encode()), {marker}, {marker.encode(): 1}, collections.OrderedDict({marker: 1}),
            types.SimpleNamespace(**{marker: 1}), eval(f"lambda: {marker!r}"), marker + "€",
        ]
        COPIES = [f"{marker}{n % 2}" for n in range(100_000)]
        print(hash(COPIES[0]))
        vars(kept[4])[marker + " too"] = globals()[marker + " global"] = 2
        try:
            raise ValueError(marker)
        except ValueError as error:
            kept.append(error)
            hprof.snapshot()
        try:
            bytes(1 << 60)
        except MemoryError:
            pass
        shutil.copytree("hprof-dumps", "copies")  # with the recorder, which a clean exit removes
    """
    program = script(tmp_path, source)
    done = run_hprof(tmp_path, "run", program, marker, env={"TOKEN": marker, marker: "1"})
    files = [*tmp_path.glob("copies/*"), *tmp_path.glob("hprof-dumps/*.exit.hpdump")]
    assert sorted(path.name.split(".")[2] for path in files) == ["exit", "hprec", "manual", "memory_error"]
    dump = hprof.load(files[-1])
    written = [path.read_bytes() for path in files] + [
        done.stderr.encode(),
        repr(dict(dump.report())).encode(),
    ]
    for format_name in ("heapsnapshot", "pprof"):
        run_hprof(tmp_path, "export", files[-1], "--format", format_name, "-o", format_name)
        data = (tmp_path / format_name).read_bytes()
        written.append(zlib.decompress(data, wbits=31) if data.startswith(b"\x1f\x8b") else data)
    assert "HOARD" in done.stderr
    assert any("in COPIES[…] have 2 values" in each["text"] for each in dump.report()["advice"])
    hashes = [int(done.stdout).to_bytes(8, signed=True), *hashes_of(f"{marker}0".encode())]
    for form in (form for each in hashes for form in forms_of(each)):
        assert not any(form in data for data in written)
    # A shorter hash would turn up in so much data by chance. But these numbers are too small to be one.
    counts = read(files[-1]).table("duplicates")
    assert list(counts) == ["node", "bytes", "value", "twin", "doubt"]
    assert 0 < max(values.max() for values in counts.values()) <= read(files[-1]).record("end")["objects"]
    firsts = list(dict.fromkeys(counts["value"].tolist()))
    assert firsts == sorted(firsts)  # values are numbered as they come
    for encoding in ("utf-8", "utf-16-le", "utf-32-le"):
        assert not any(marker.encode(encoding) in data for data in written)
