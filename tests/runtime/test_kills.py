"""Children that their parent ends on purpose are no deaths, and leave a file only if they have grown."""

import signal

import pytest

from hprof.dumpfile import names
from hprof.dumpfile.recorder.reader import read_recorder
from running import python

ON = {"HPROF": "1"}
HEAD = """
    import multiprocessing, os, signal, subprocess, sys, time, hprof
    reader, writer = os.pipe()
    fork = multiprocessing.get_context("fork")

    def work(megabytes=0, prepare=int):
        prepare()
        assert hprof.current().recorder.path
        time.sleep(0.1)  # for the first point of its timeline
        hoard = b"x" * (megabytes << 20)
        os.write(writer, b".")
        time.sleep(600)

    def worker(*arguments):
        child = fork.Process(target=work, args=arguments)
        child.start()
        os.read(reader, 1)
        return child
"""


def files_in(folder):
    return sorted(folder.glob("hprof-dumps/*"))


def note_in(path):
    end = read_recorder(str(path)).maps["end"]
    return end.get("signal"), end.get("sender")


def test_small_children_leave_no_files_however_they_are_ended(tmp_path):
    source = """
    has_pidfd = hasattr(os, "pidfd_open") and hasattr(signal, "pidfd_send_signal")  # not in every build
    for end in (
        lambda child: child.kill(),
        lambda child: child.terminate(),
        lambda child: os.killpg(child.pid, signal.SIGKILL),
        lambda child: os.kill(-child.pid, signal.SIGTERM),
        *[lambda child: signal.pidfd_send_signal(os.pidfd_open(child.pid), signal.SIGKILL)] * has_pidfd,
    ):
        end(child := worker(0, os.setsid))
        child.join()
    with fork.Pool(2) as pool:
        pool.apply_async(work)
        os.read(reader, 1)
    with subprocess.Popen([sys.executable, "-uc", "print(); input()"], stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        child.kill()
    try:
        subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"], timeout=0.5)
    except subprocess.TimeoutExpired:
        print("ended")
    """
    assert python(tmp_path, HEAD + source, env=ON).stdout == "ended\n"
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_grown_worker_keeps_its_file_with_who_sent_what_and_is_not_waited_for(tmp_path, number):
    source = f"""
    child = worker(40)
    model = b"x" * (80 << 20)  # its parent has grown more
    os.kill(child.pid, {number})
    child.join()
    print(os.getpid(), child.pid)
    """
    done = python(tmp_path, HEAD + source, env=ON | {"HPROF_DUMP_AT_EXIT": "1"})
    parent, child = map(int, done.stdout.split())
    [path] = [path for path in files_in(tmp_path) if names.parse(path.name).pid == child]
    assert path.suffix == ".hprec" and note_in(path) == (number, parent)


def test_a_grown_worker_that_exits_on_its_masters_abort_keeps_its_file(tmp_path):
    source = """
    for megabytes in (0, 40):
        child = worker(megabytes, lambda: signal.signal(signal.SIGABRT, lambda *_: sys.exit(1)))
        os.kill(child.pid, signal.SIGABRT)
        child.join()
    print(os.getpid(), child.pid)
    """
    parent, child = map(int, python(tmp_path, HEAD + source, env=ON).stdout.split())
    [path] = files_in(tmp_path)
    assert names.parse(path.name).pid == child and note_in(path) == (signal.SIGABRT, parent)


def test_a_child_that_survives_the_signal_or_was_dead_already_keeps_its_file_unmarked(tmp_path):
    source = """
    import ctypes
    for prepare in (
        lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
        lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]),
    ):
        child = worker(0, prepare)
        child.terminate()
        ctypes.CDLL(None).kill(child.pid, 9)  # as the kernel would
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        os.kill(child.pid, 9)
        child.join()
    """
    python(tmp_path, HEAD + source, env=ON)
    assert [note_in(path) for path in files_in(tmp_path)] == [(None, None)] * 2


@pytest.mark.parametrize(
    ("call", "number"), [("os.abort()", signal.SIGABRT), ("os.killpg(0, signal.SIGKILL)", signal.SIGKILL)]
)
def test_a_program_that_ends_itself_says_so(tmp_path, call, number):
    source = f"""
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.setsid()
    if "killpg" in "{call}":
        worker()
    {call}
    """
    python(tmp_path, HEAD + source, env=ON, status=-number)
    [path] = files_in(tmp_path)
    assert note_in(path) == (number, names.parse(path.name).pid)


@pytest.mark.parametrize(("at_exit", "reasons"), [("1", ["exit"]), ("0", [None])])
def test_a_pools_grown_worker_gets_to_write_its_exit_dump(tmp_path, at_exit, reasons):
    source = """
    with fork.Pool(2) as pool:
        pool.apply_async(work, [40])
        os.read(reader, 1)
    print(os.getpid())
    """
    parent = int(python(tmp_path, HEAD + source, env=ON | {"HPROF_DUMP_AT_EXIT": at_exit}).stdout)
    files = [names.parse(path.name) for path in tmp_path.glob("hprof-dumps/*")]
    assert [file.reason for file in files if file and file.pid != parent] == reasons


def test_an_event_loop_does_not_wait_for_the_dumps_of_a_pool_that_it_ends(tmp_path):
    source = """
    import asyncio
    pool = fork.Pool(2)
    pool.apply_async(work, [40])
    os.read(reader, 1)

    async def terminate():
        pool.terminate()

    asyncio.run(terminate())
    print(os.getpid())
    """
    parent = int(python(tmp_path, HEAD + source, env=ON | {"HPROF_DUMP_AT_EXIT": "1"}).stdout)
    files = [names.parse(path.name) for path in files_in(tmp_path)]
    assert [file.reason for file in files if file and file.pid != parent] == [None]


@pytest.mark.parametrize(("kills", "has_victim"), [(1, True), (0, True), (1, False)])
def test_a_parent_keeps_its_file_only_as_the_witness_of_a_kill(tmp_path, kills, has_victim):
    """A file stands in for the cgroup's count. tests/system/cage has the kernel's own."""
    source = f"""
    import ctypes, pathlib
    from hprof.engine.process import kill_count
    events = pathlib.Path("memory.events").absolute()
    kill_count._counter = lambda: ("counter", str(events))
    events.write_text("oom_kill 3")
    hprof.start()
    print(os.getpid())
    if {has_victim}:
        child = worker()
        ctypes.CDLL(None).kill(child.pid, signal.SIGKILL)  # which hprof does not hear of
        child.join()
    events.write_text("oom_kill {3 + kills}")
    """
    parent = int(python(tmp_path, HEAD + source).stdout)
    facts = [read_recorder(str(path)).maps["process"] for path in files_in(tmp_path)]
    counts = {each["pid"] == parent: each["oom_kills"][1] for each in facts}
    assert counts == ({False: 3} if has_victim else {}) | ({True: 4} if kills and has_victim else {})
