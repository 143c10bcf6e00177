"""Where a dump goes, how its end is told, and that the program sees nothing of it."""

import errno
import gzip
import io
import json
import os
import stat
import threading

import msgpack
import pytest

import hprof
from dumps import Seen
from running import python, wait_until


def is_whole(data):
    header, *records = msgpack.Unpacker(io.BytesIO(data))
    return header == ["hprof-dump", 1] and records[-1][0] == "end"


def test_a_path_gets_a_private_file_and_nothing_else_is_left(tmp_path):
    path = tmp_path / "heap.hpdump"
    path.write_text("older")
    (tmp_path / "link").symlink_to(path)
    descriptors = os.listdir("/proc/self/fd")
    event = hprof.snapshot(tmp_path / "link")
    assert event == ("manual", "complete", str(tmp_path / "link"), path.stat().st_size, None)
    assert is_whole(path.read_bytes())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == ["heap.hpdump", "link"]
    assert os.listdir("/proc/self/fd") == descriptors


def test_streams_and_callbacks_get_the_whole_dump(tmp_path):
    class Slow(io.RawIOBase):
        taken = b""

        def writable(self):
            return True

        def write(self, data):
            self.taken += data[:700_000]
            return len(data[:700_000])

    memory, slow, pieces = io.BytesIO(), Slow(), []
    for target in (memory, slow, lambda piece: pieces.append(piece) or 1):
        assert hprof.snapshot(target).path is None
    with gzip.open(tmp_path / "heap.gz", "wb", compresslevel=0) as file:
        hprof.snapshot(file)
    packed = gzip.decompress((tmp_path / "heap.gz").read_bytes())
    assert all(map(is_whole, (memory.getvalue(), slow.taken, b"".join(pieces), packed)))


def test_a_pipe_that_this_process_reads_does_not_deadlock_a_sync_dump(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    read = []
    reader = threading.Thread(target=lambda: read.append((tmp_path / "pipe").read_bytes()))
    reader.start()
    hprof.snapshot(tmp_path / "pipe", sync=True)
    reader.join()
    assert is_whole(read[0])


def refuse(piece):
    raise RuntimeError("no room here")


@pytest.mark.parametrize(
    "target, cause",
    [
        ("missing/heap.hpdump", "missing/heap.hpdump: No such file"),
        (".", "is a folder"),
        ("", "no path"),
        (None, "needs a path"),
        (7, "not int"),
        (io.StringIO(), "text stream"),
        (refuse, "RuntimeError: no room here"),
        ("/dev/full", os.strerror(errno.ENOSPC)),
    ],
)
def test_a_target_that_can_not_be_written_is_named(tmp_path, monkeypatch, target, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hprof.DumpError, match=cause):
        hprof.snapshot(target)
    assert os.listdir() == []


def test_a_dump_that_fails_keeps_the_file_that_was_there(tmp_path):
    (tmp_path / "heap.hpdump").write_text("older")
    source = """
        import resource, hprof
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            hprof.snapshot("heap.hpdump", on_done=lambda event: print(event.status))
        except hprof.DumpError as error:
            print(error)
    """
    status, message = python(tmp_path, source).stdout.splitlines()
    assert (status, message) == ("failed", f"the dump to {tmp_path}/heap.hpdump failed: File too large")
    assert (tmp_path / "heap.hpdump").read_text() == "older"


def test_progress_rises_to_its_total_and_an_error_in_it_cancels(tmp_path):
    calls, events = [], []
    hprof.snapshot(tmp_path / "heap.hpdump", progress=lambda *counts: calls.append(counts))
    objects = Seen(tmp_path / "heap.hpdump").contents.maps["end"]["objects"]
    assert calls[0][0] == 0 and calls[-1] == (objects, objects)
    assert sorted(calls, key=lambda call: call[0]) == calls
    assert all(done < total for done, total in calls[:-1])
    with pytest.raises(ZeroDivisionError):
        hprof.snapshot(tmp_path / "other.hpdump", progress=lambda done, total: 1 / 0, on_done=events.append)
    assert os.listdir(tmp_path) == ["heap.hpdump"]


def test_without_sync_the_dump_shows_the_moment_of_the_call(tmp_path):
    items, events = [1.5], []
    assert hprof.snapshot(tmp_path / "heap.hpdump", sync=False, on_done=events.append).status == "running"
    items.extend(range(100))
    (event,) = wait_until(lambda: events)
    assert (event.status, event.size_bytes) == ("complete", (tmp_path / "heap.hpdump").stat().st_size)
    assert Seen(event.path).column("length", id(items)) == 1


@pytest.mark.parametrize("start", ["", "hprof.start()"])
def test_an_exit_waits_for_the_dump_and_a_forked_child_leaves_it_alone(tmp_path, start):
    source = f"""
        import os, sys, warnings, hprof
        warnings.simplefilter("ignore")
        {start}
        hprof.snapshot("heap.hpdump", sync=False, on_done=lambda event: print(event.status))
        if os.fork() == 0:
            sys.exit()
        os.wait()
    """
    assert python(tmp_path, source).stdout == "complete\n"
    assert is_whole((tmp_path / "heap.hpdump").read_bytes())


def test_the_program_does_not_see_the_child(tmp_path):
    source = """
        import os, signal, time, hprof
        seen, ended = [], []
        signal.signal(signal.SIGCHLD, lambda *_: seen.append("SIGCHLD"))
        os.register_at_fork(before=lambda: seen.append("fork handler"))
        hprof.snapshot("heap.hpdump", sync=False, on_done=ended.append)
        try:
            seen.append(os.wait())
        except ChildProcessError:
            pass
        while not ended:
            time.sleep(0.01)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(seen, ended[0].status, hprof.snapshot("heap.hpdump").status)
    """
    assert python(tmp_path, source).stdout == "[] complete complete\n"


def test_threads_may_take_snapshots_at_once_and_plugins_hear_of_each(tmp_path):
    source = """
        import threading, hprof

        class Listener:
            @hprof.hookimpl
            def hprof_dump_written(self, event):
                print(event.status, event.path)

        with hprof.start() as profiler:
            profiler.add_plugin(Listener())
            ways = [{"sync": True}, {"sync": False}, {}]
            threads = [threading.Thread(target=hprof.snapshot, kwargs=way) for way in ways]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """
    heard = sorted(python(tmp_path, source).stdout.splitlines())
    paths = sorted(tmp_path.glob("hprof-dumps/*.hpdump"))
    assert heard == [f"complete {path}" for path in paths]
    assert [is_whole(path.read_bytes()) for path in paths] == [True] * 3


def test_a_format_is_exported_without_loading_the_analysis(tmp_path):
    source = """
        import sys, hprof
        class Rare: pass
        kept = Rare()
        hprof.start()
        hprof.snapshot("heap.json", format="heapsnapshot")
        assert "numpy" not in sys.modules
    """
    python(tmp_path, source)
    assert any("Rare" in text for text in json.loads((tmp_path / "heap.json").read_text())["strings"])
    assert not list(tmp_path.glob("hprof-dumps/*.hpdump"))
