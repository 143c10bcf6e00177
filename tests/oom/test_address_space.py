"""Ways to use up an rlimit that pass no allocator: threads' stacks, frames and mapped files."""

import pytest

from builds import with_gil_only
from running_out import MIB, facts, functions, oom_dumps, program, report_of

START_THREADS = """
    import _thread
    def start_threads(one_at_a_time):
        started, never = threading.Semaphore(0), threading.Event()
        def wait():
            HOARD.append(bytes(1000))
            started.release()
            never.wait()
        threading.stack_size(8 * MIB)
        try:
            while True:
                _thread.start_new_thread(wait, ())
                if one_at_a_time:
                    started.acquire()
        except RuntimeError:
            os._exit(0)
"""


def failed_request(folder):
    report = report_of(oom_dumps(folder)[-1])
    assert (report["reason"], report["complete"]) == ("memory_error", True)
    return report["failed_request"]["bytes"], functions(report["failed_request"]["stack"])[0]


@pytest.mark.parametrize("resource", ["RLIMIT_AS", "RLIMIT_DATA"])
@with_gil_only("a thread also takes 32 MiB for its objects, and either request may be the one that fails")
def test_a_stack_that_does_not_fit_is_a_failed_request(tmp_path, resource):
    body = f"""
    start()
    resource.setrlimit(resource.{resource}, (1000 * MIB, 1000 * MIB))
    start_threads(one_at_a_time=False)
    """
    program(tmp_path, START_THREADS + body)
    assert failed_request(tmp_path) == (8 * MIB, "start_threads")


def test_without_native_hooks_the_stacks_are_seen_to_near_the_limit(tmp_path):
    body = """
    limit_address_space(400 * MIB)
    hprof.start({"sampling.native": False})
    start_threads(one_at_a_time=True)
    """
    program(tmp_path, START_THREADS + body)
    assert [(dump["reason"], dump["limit_kind"]) for dump in facts(tmp_path)][:1] == [
        ("near_limit", "address_space")
    ]


@pytest.mark.parametrize("slots", [3000, 140_000])
def test_a_frame_that_does_not_fit_is_a_failed_request(tmp_path, slots):
    body = f"""
        def recurse():
            recurse()
        recurse.__code__ = recurse.__code__.replace(co_stacksize={slots})
        sys.setrecursionlimit(10**6)
        start()
        limit_address_space(60 * MIB)
        try:
            recurse()
        except (MemoryError, SystemError):  # CPython may forget to set the exception
            os._exit(0)
    """
    program(tmp_path, body)
    size, function = failed_request(tmp_path)
    assert size >= slots * 8 and function == "recurse"


@with_gil_only("small requests are served from the 1 GiB that Python reserves as it starts")
def test_a_failure_has_its_stack_when_nothing_was_sampled_and_no_page_is_left(tmp_path):
    body = """
        def ask():
            limit_address_space(-8 * MIB)  # so that to give up the reserve makes no room
            bytes(2 * MIB)
        hprof.start({"sampling.interval": "2GiB"})
        try:
            ask()
        except MemoryError:
            os._exit(0)
    """
    program(tmp_path, body)
    assert failed_request(tmp_path)[1] == "ask"


def test_frames_of_an_arenas_size_are_seen_to_near_the_limit(tmp_path):
    body = """
        def recurse():
            recurse()
        recurse.__code__ = recurse.__code__.replace(co_stacksize=100_000)
        start()
        limit_address_space(60 * MIB)
        try:
            recurse()
        except (MemoryError, SystemError):
            os._exit(0)
    """
    program(tmp_path, body)
    assert any(
        "recurse" in functions(thread["stack"]) for thread in report_of(oom_dumps(tmp_path)[0])["threads"]
    )


def test_a_file_that_cannot_be_mapped_is_a_failed_request(tmp_path):
    body = """
        with open("large", "w+b") as file:
            file.truncate(4 * MIB)
            start()
            limit_address_space(60 * MIB)
            try:
                while True:
                    HOARD.append(mmap.mmap(file.fileno(), 0))
            except OSError:
                os._exit(0)
    """
    program(tmp_path, body)
    assert failed_request(tmp_path) == (4 * MIB, "<module>")
