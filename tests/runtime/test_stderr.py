"""Messages go to stderr, wherever the program points that, and into no file that is merely number 2."""

import os

import pytest

from running import python

HEAD = """
    import ctypes, os, sys, time, hprof

    class Broken:
        @hprof.hookimpl
        def hprof_start(self):
            os.write(2, b"hprof: a plugin's own message\\n")
            raise ValueError

    def open_in_c(name):
        return ctypes.CDLL(None).open(name, os.O_WRONLY | os.O_CREAT, 0o600)

    def provoke():
        hprof.start().add_plugin(Broken)  # a message from Python
        try:
            bytes(10**15)  # and one from C
        except MemoryError:
            pass
"""


def all_messages_in(text):
    return len(text.splitlines()) == 3 and "Broken is set aside" in text


@pytest.mark.parametrize(
    "steps",
    [
        "hprof.start(); os.close(2); file = open('data', 'wb')",
        "hprof.start(); os.close(2); open_in_c(b'data')",
        "os.close(2); file = open('data', 'wb')",
        "hprof.start(); os.close(2); open_in_c(b'data'); saved = os.dup(2); os.dup2(1, 2); os.dup2(saved, 2)",
        "hprof.start(); os.close(2); provoke(); open_in_c(b'data'); sys.stderr.flush()",
    ],
    ids=["python", "c", "before the start", "put back after a capture", "said while closed"],
)
def test_a_file_that_became_descriptor_2_gets_no_message(tmp_path, steps):
    source = f"""
    {steps}
    assert os.path.samestat(os.fstat(2), os.stat("data"))
    provoke()
    os.write(2, b"hprof: is a word that the program may write")
    if os.fork() == 0:
        provoke()
        os._exit(0)
    assert os.wait()[1] == 0
    """
    python(tmp_path, HEAD + source)
    assert (tmp_path / "data").read_bytes() == b"hprof: is a word that the program may write"


def test_nor_does_it_in_a_process_that_began_without_stderr(tmp_path):
    source = """
    assert open_in_c(b"data") == 2
    provoke()
    """
    python(tmp_path, HEAD + source, preexec_fn=lambda: os.close(2))
    assert (tmp_path / "data").read_bytes() == b""


@pytest.mark.parametrize(
    "redirect",
    [
        "os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 2)",
        "os.close(2); os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 2)",
        "libc = ctypes.CDLL(None); libc.freopen(b'log', b'a', ctypes.c_void_p.in_dll(libc, 'stderr'))",
    ],
    ids=["dup2", "close and dup2", "freopen"],
)
def test_a_log_that_stderr_was_redirected_to_gets_the_messages(tmp_path, redirect):
    source = f"""
    hprof.start()
    {redirect}
    import subprocess
    subprocess.run("true", stderr=subprocess.DEVNULL)  # its child redirects its own, in our memory
    provoke()
    """
    assert python(tmp_path, HEAD + source).stderr == ""
    assert all_messages_in((tmp_path / "log").read_text())


def test_a_log_that_became_descriptor_2_and_was_made_sys_stderr_gets_them(tmp_path):
    source = """
    hprof.start()
    os.close(2)
    sys.stderr = open("log", "a")
    provoke()
    """
    python(tmp_path, HEAD + source)
    assert "Broken is set aside" in (tmp_path / "log").read_text()


def test_the_reader_of_a_closed_stderr_sees_its_end(launch):
    process = launch("import os; os.close(2); input()", env={"HPROF": "1"})
    assert process.stderr.read() == "" and process.poll() is None


@pytest.mark.parametrize("most_descriptors", [30, 1024])
def test_no_file_of_hprofs_takes_the_place_of_a_standard_stream(tmp_path, most_descriptors):
    source = f"""
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, ({most_descriptors}, {most_descriptors}))
    out, file, taken = os.dup(1), open("heap.hpdump", "wb", buffering=0), set()
    os.closerange(0, 3)

    def look(done, total):
        for _ in range(100):  # a file that is being opened is there for an instant
            if not (found := {{n for n in range(3) if os.path.lexists(f"/proc/self/fd/{{n}}")}}):
                break
            time.sleep(0.001)
        taken.update(found)

    profiler = hprof.start()
    for target in (None, "other.hpdump", file, len, os.devnull):
        profiler.snapshot(target, progress=look)
    os.write(out, repr(taken).encode())
    """
    assert python(tmp_path, HEAD + source).stdout == "set()"
