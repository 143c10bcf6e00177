"""A request that gets no memory is dumped while the program runs on."""

import signal
import sysconfig
import textwrap
from pathlib import Path

import pytest

from hprof.system.output_folder import is_in_use, own_files
from libraries import compile_library
from running import wait_until
from running_out import facts, functions, oom_dumps, program, report_of

HELPERS = """
import signal
sys.path.append(".")
import gate
HOARD.extend([number] for number in range(50_000))

def ask(size=10**15):
    try:
        bytes(size)
    except MemoryError:
        pass

def ask_and_stop_writer(size=10**15):
    "Returns the pid of the child that writes the dump. There is none if the program had to wait for it."
    open("closed", "w").close()
    ask(size)
    [writer] = map(int, open(f"/proc/self/task/{threading.get_native_id()}/children").read().split())
    os.kill(writer, signal.SIGSTOP)
    os.unlink("closed")
    return writer

def work_in_a_thread():
    thread = threading.Thread(target=lambda: [bytes(MIB) for _ in range(3)])
    thread.start()
    thread.join()
"""
IN_CGROUP = """
    from cgroups import MadeUp
    system = MadeUp(os.getcwd())
    system.join("/job")
    system.group("/job", limit=1000, anon=600)
    cgroups.PROC = str(system.proc)
    start(max_dumps=1)
    writer = ask_and_stop_writer()
"""


def run(folder, *parts, **options):
    compile_library(
        Path(__file__).parent / "programs/gate.c", folder / "gate.so", "-I", sysconfig.get_path("include")
    )
    return program(folder, HELPERS + "".join(map(textwrap.dedent, parts)), **options)


def assert_is_whole(path, function):
    report = report_of(path)
    assert report["complete"] and report["heap"]["objects"] > 50_000
    assert functions(report["failed_request"]["stack"])[0] == function


@pytest.mark.parametrize(
    "asking",
    [
        "start(); writer = ask_and_stop_writer()",
        'start(action="raise", limit=rss + 500 * MIB); writer = ask_and_stop_writer(1 << 30)',
    ],
    ids=["by the kernel", "by oom.action"],
)
def test_threads_and_forks_go_on_while_a_refused_request_is_dumped(tmp_path, asking):
    body = """
        work_in_a_thread()
        if (child := os.fork()) == 0:
            profiler.stop()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert profiler.counters()["oom.dumps"] == 0 and not EVENTS
        os.kill(writer, signal.SIGCONT)
        wait_for(lambda: EVENTS)
        assert dumps() == 1
        print(EVENTS[0].dump_path)
    """
    done = run(tmp_path, "rss = start().guard.usage().rss_bytes; profiler.stop()\n", asking, body)
    assert done.stdout.split() == oom_dumps(tmp_path) and done.stdout in done.stderr
    assert_is_whole(*oom_dumps(tmp_path), "ask")


def test_an_error_that_ends_the_program_has_its_dump_and_its_event(tmp_path):
    body = """
        import atexit
        atexit.register(lambda: print(len(EVENTS)))
        start()
        ask()
        bytes(10**15)
    """
    assert run(tmp_path, body, status=1).stdout == "2\n"
    assert_is_whole(max(oom_dumps(tmp_path), key=len), "<module>")


def test_the_dump_is_finished_even_if_the_program_dies_at_once(tmp_path):
    body = """
        start()
        open("closed", "w").close()
        ask()
        os.kill(os.getpid(), 9)
    """
    run(tmp_path, body, status=-signal.SIGKILL)
    (tmp_path / "closed").unlink()
    wait_until(lambda: not any(map(is_in_use, own_files(str(tmp_path / "hprof-dumps")))))
    assert_is_whole(*oom_dumps(tmp_path), "ask")


def test_the_writer_gives_way_when_memory_runs_short(tmp_path):
    body = """
        system.group("/job", limit=1000, anon=920)
        wait_for(lambda: profiler.counters()["oom.dumps"])
        assert not os.path.exists(f"/proc/{writer}")
    """
    assert "there is no memory for it" in run(tmp_path, IN_CGROUP, body).stderr
    assert [dump["reason"] for dump in facts(tmp_path)] == ["near_limit"]
