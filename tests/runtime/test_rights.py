"""A program changes its user, capabilities and sandbox as it would alone, and our threads keep no more."""

import os

import pytest

from libraries import compile_library
from running import python, script

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root has rights to drop")

HEAD = """
    import ctypes, glob, os, platform, struct, threading, time, hprof

    libc = ctypes.CDLL(None, use_errno=True)
    prctl = libc.prctl  # looked up before hprof starts
    NUMBERS = {"x86_64": (105, 117, 126), "aarch64": (146, 147, 91)}
    SYS_SETUID, SYS_SETRESUID, SYS_CAPSET = NUMBERS[platform.machine()]
    KEEPCAPS, SECCOMP, CAPBSET_DROP, NO_NEW_PRIVS, SETGID = 8, 22, 24, 38, 1 << 6
    LINES = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs")

    def only(bits):
        return (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(bits, bits)

    def keep_capability():
        assert prctl(KEEPCAPS, 1, 0, 0, 0) == 0
        os.setuid(54321)
        assert libc.capset(*only(SETGID)) == 0

    def refusal(function, *arguments):
        try:
            function(*arguments)
        except OSError as error:
            return error.strerror

    def rights():
        found = {}
        for task in glob.glob("/proc/self/task/*/status"):
            with open(task) as file:
                lines = file.readlines()
            found[lines[0].split()[1]] = found[int(task.split("/")[4])] = [
                line for line in lines if line.startswith(LINES)
            ]
        return found["hprof-pump"], found["hprof-watcher"], found[os.getpid()]

    def wait_for_pump():
        ticked = threading.Event()
        cancel = profiler.every(0.001, ticked.set)
        assert ticked.wait(60)
        cancel()

    def check_threads():
        wait_for_pump()
        time.sleep(0.05)
        pump, watcher, main = rights()
        assert pump == watcher == main, (pump, watcher, main)

    profiler = hprof.start({"sampling.native": os.environ.get("NATIVE", "true")})
    profiler.recorder.stop()  # another user could not remove its file
    wait_for_pump()
"""
REFUSED = "Operation not permitted"


@needs_root
@pytest.mark.parametrize("native", ["true", "false"])
def test_a_kept_capability_can_be_used(tmp_path, native):
    source = """
    keep_capability()
    check_threads()
    os.setgroups([7])
    assert libc.setegid(5) == 0
    os.initgroups("root", 9)
    os.setgid(54321)
    check_threads()
    print(os.getresuid(), os.getresgid(), 9 in os.getgroups())
    """
    done = python(tmp_path, HEAD + source, env={"NATIVE": native})
    assert done.stdout == "(54321, 54321, 54321) (54321, 54321, 54321) True\n"


@needs_root
@pytest.mark.parametrize(
    "drop",
    [
        "prctl(CAPBSET_DROP, 13, 0, 0, 0), libc.syscall(SYS_CAPSET, *only(0))",
        "libc.syscall(SYS_SETRESUID, 54321, 54321, 54321)",
    ],
    ids=["capabilities", "user"],
)
def test_what_one_thread_drops_is_dropped_by_hprofs(tmp_path, drop):
    source = f"""
    {drop}
    check_threads()
    print(refusal(os.setgid, 5), refusal(os.seteuid, 5), sep=",")
    """
    assert python(tmp_path, HEAD + source).stdout == f"{REFUSED},{REFUSED}\n"


def test_no_new_privileges_holds_for_hprofs_threads(tmp_path):
    source = """
    prctl(NO_NEW_PRIVS, 1, 0, 0, 0)
    check_threads()
    print(rights()[0][-1].split())
    """
    assert python(tmp_path, HEAD + source).stdout == "['NoNewPrivs:', '1']\n"


SERVER = """
#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

int capset(void *, void *);

int drop(void)
{
    unsigned header[2] = {0x20080522, 0}, sets[6] = {1 << 6, 1 << 6};
    return prctl(PR_SET_KEEPCAPS, 1) || setuid(54321) || capset(header, sets) || setgroups(0, 0) || setgid(5);
}
"""


@needs_root
def test_a_server_in_c_drops_root_while_it_holds_the_gil(tmp_path):
    compile_library(script(tmp_path, SERVER, "server.c"), tmp_path / "server.so")
    source = """
    profiler.every(0.001, int)
    print(ctypes.PyDLL("./server.so").drop(), os.getgid())
    check_threads()
    """
    assert python(tmp_path, HEAD + source).stdout == "0 5\n"


@needs_root
def test_a_plugins_thread_ends_no_process_and_follows_where_it_can(tmp_path):
    source = """
    class Serving:
        @hprof.hookimpl
        def hprof_start(self):
            Serving.thread = threading.Thread(target=time.sleep, args=[600], daemon=True)
            Serving.thread.start()

    profiler.add_plugin(Serving)
    keep_capability()
    os.setgid(5)
    check_threads()
    with open(f"/proc/self/task/{Serving.thread.native_id}/status") as file:
        print(os.getgid(), *[line.split()[1] for line in file if line.startswith("Uid")])
    """
    assert python(tmp_path, HEAD + source).stdout == "5 54321\n"


@needs_root
def test_a_filter_may_refuse_a_call_to_the_main_thread_alone(tmp_path):
    source = """
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, SYS_SETUID), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    assert prctl(SECCOMP, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
    print(refusal(os.setuid, 5), refusal(os.setgid, 5))
    check_threads()
    """
    assert python(tmp_path, HEAD + source).stdout == f"{REFUSED} None\n"
