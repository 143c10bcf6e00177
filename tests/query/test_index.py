"""The index spares a second command the dump, and is never trusted when it is stale or damaged."""

import json
import mmap
import os
import shutil

import numpy as np
import pytest

from handmade import HandmadeHeap
from hprof import cli
from hprof.analysis.storage import index
from hprof.analysis.storage.index import Index
from hprof.analysis.storage.stamp import stamp_of
from hprof.dumpfile import read

ENTRY = {"values": np.arange(3000, dtype=np.uint32), "none": np.zeros(0), "flags": np.ones(5, np.bool_)}


@pytest.fixture(autouse=True)
def for_small_dumps_on_any_disk(monkeypatch):
    monkeypatch.setattr(index, "LEAST_DUMP_BYTES", 0)
    monkeypatch.setattr(index, "LEAST_FREE_BYTES", 0)


@pytest.fixture
def ask(capsys, monkeypatch):
    """The rows, and whether the dump was read."""
    reads, real = [], read.read
    monkeypatch.setattr(read, "read", lambda *arguments: reads.append(1) or real(*arguments))

    def run(path, sql, *flags):
        reads.clear()
        assert cli.main(["query", str(path), sql, "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out), bool(reads)

    return run


def dump_of(path, type_name):
    heap = HandmadeHeap()
    heap.root(heap.add(type_name), "app")
    return heap.write(path)


def saved(path):
    path.write_bytes(b"any file")
    kept = Index(stamp_of(path))
    kept.save("entry", ENTRY)
    return kept


def test_after_the_first_recipe_no_other_reads_the_dump(shop, shop_file, recipes, ask, cache):
    beside = set(shop_file.parent.rglob("*"))
    assert [ask(shop_file, sql)[1] for sql in list(recipes.values())[::3]] == [True, False, False, False]
    for sql in ("FROM objects WHERE type = 'Session' ORDER BY id", "FROM refs ORDER BY ALL LIMIT 20"):
        assert ask(shop_file, sql) == (shop.query(sql), False)
    assert set(shop_file.parent.rglob("*")) == beside
    assert {each.stat().st_mode & 0o777 for each in [cache, *cache.glob("*")]} == {0o700}
    assert {each.stat().st_mode & 0o777 for each in cache.glob("*/*")} == {0o600}


def test_owners_are_found_only_once_a_query_needs_them(tmp_path, ask):
    path = dump_of(tmp_path / "a.hpdump", "One")
    columns = "type", "length", "owner", "retained_size"
    assert [ask(path, f"SELECT {column} FROM objects")[1] for column in columns] == [True, False, True, False]
    assert ask(path, "SELECT owner FROM objects", "--my-code", "app")[1]


def test_a_changed_dump_is_read_again_and_its_old_index_goes(tmp_path, ask, cache):
    path, sql = dump_of(tmp_path / "a.hpdump", "One"), "SELECT type FROM objects"
    assert [ask(path, sql), ask(path, sql)] == [([{"type": "One"}], True), ([{"type": "One"}], False)]
    before = path.stat()
    os.utime(dump_of(path, "Two"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size and ask(path, sql) == ([{"type": "Two"}], True)
    assert len(list(cache.iterdir())) == 1
    shutil.rmtree(cache.parent)
    assert ask(path, sql) == ([{"type": "Two"}], True)


def test_without_a_usable_cache_folder_queries_still_work(tmp_path, ask, cache, monkeypatch):
    path, sql = dump_of(tmp_path / "a.hpdump", "One"), "SELECT type FROM objects"
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    assert [ask(path, sql), ask(path, sql)] == [([{"type": "One"}], True)] * 2 and not list(cache.iterdir())
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert ask(path, sql) == ([{"type": "One"}], True)


def test_an_entry_is_mapped_and_any_damage_is_noticed(tmp_path, cache):
    kept = saved(tmp_path / "a")
    entry, [file] = kept.load("entry"), cache.glob("*/entry")
    assert all(np.array_equal(entry[name], ENTRY[name]) for name in ENTRY) and len(entry) == 3
    assert isinstance(entry["values"].base.obj, mmap.mmap) and not entry["values"].flags.writeable
    del entry
    whole = file.read_bytes()
    places = [*range(100), 4096, 9000, 4096 + 11999, len(whole) - 1]
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places)
    for damaged in (b"", whole[:10], whole[:5000], whole[:-1], bytes(len(whole)), *flipped):
        file.write_bytes(damaged)
        assert kept.load("entry") is None
    file.with_name("other").write_bytes(whole)
    assert kept.load("other") is None
    kept.save("entry", ENTRY)
    assert kept.load("entry")


def test_nothing_is_kept_of_a_file_that_changed_while_it_was_read(tmp_path):
    (path := tmp_path / "a").write_bytes(b"before")
    kept = Index(stamp_of(path))
    path.write_bytes(b"later!")
    kept.save("entry", ENTRY)
    assert kept.load("entry") is None


def test_the_index_is_bounded_and_the_oldest_goes_first(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(index, "MOST_BYTES", 60_000)
    first, second = saved(tmp_path / "a"), saved(tmp_path / "b")
    for folder in cache.iterdir():
        os.utime(folder, (0, 0))
    assert first.load("entry")
    third = saved(tmp_path / "c")
    assert [each.has("entry") for each in (first, second, third)] == [True, False, True]
    third.save("large", {"values": np.zeros(60_000, np.uint8)})
    assert not third.has("large") and first.has("entry")
    monkeypatch.setattr(index, "LEAST_FREE_BYTES", 1 << 60)
    assert not saved(tmp_path / "d").has("entry")
