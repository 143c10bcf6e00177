"""Forked, spawned and exec'd children join the run, each with files of its own."""

import pytest

from hprof.dumpfile import names
from running import python, report

ON = {"HPROF": "1", "HPROF_DUMP_AT_EXIT": "1"}
HEAD = """
    import multiprocessing, os, subprocess, sys, hprof
    HOARD = []

    def leak():
        HOARD.extend(b"x" * (20_000 + n) for n in range(2000))
        profiler = hprof.start()
        print(os.getpid(), profiler.is_child, profiler.sampler.interval, flush=True)

    if __name__ == "__main__" and sys.argv[1:]:
        leak()
    elif __name__ == "__main__":
        hprof.start({"sampling.interval": 100_000})
        os.chdir("/")
"""
PROCESS = "child = multiprocessing.get_context({!r}).Process(target=leak); child.start(); child.join()"


def files_in(folder):
    return [names.parse(path.name) for path in folder.glob("hprof-dumps/*")]


@pytest.mark.parametrize(
    "way",
    [
        *(PROCESS.format(method) for method in ("fork", "spawn", "forkserver")),
        "subprocess.run(['sh', '-c', '\"$@\"; true', '-', sys.executable, __file__, 'child'])",
    ],
    ids=["fork", "spawn", "forkserver", "shell"],
)
def test_a_child_has_its_parents_settings_and_its_own_dump(tmp_path, way):
    done = python(tmp_path, f"{HEAD}        {way}", env=ON)
    pid, *facts = done.stdout.split()
    assert (facts, done.stderr) == (["True", "100000"], "")
    files = files_in(tmp_path)
    assert len({file.run for file in files}) == 1 and [file.reason for file in files] == ["exit"] * 2
    found = report(tmp_path)
    assert found["process"]["pid"] == int(pid) and "HOARD" in " ".join(found["suspects"][0]["path"])


def test_exec_goes_on_in_the_same_run_and_leaves_no_trace_of_a_kill(tmp_path):
    done = python(
        tmp_path, HEAD + "        os.execv(sys.executable, [sys.executable, __file__, 'new'])", env=ON
    )
    pid, *facts = done.stdout.split()
    assert facts == ["False", "100000"]
    assert [(file.pid, file.reason) for file in files_in(tmp_path)] == [(int(pid), "exit")]


def test_an_exec_that_fails_raises_as_ever_and_profiling_goes_on_with_its_plugins(tmp_path):
    (tmp_path / "garbage").write_bytes(b"\0")
    (tmp_path / "garbage").chmod(0o755)
    source = """
    import os, hprof

    class Mine:
        @hprof.hookimpl
        def hprof_stop(self, profiler):
            print("stop", profiler.exiting)

    profiler = hprof.start()
    profiler.add_plugin(Mine())
    try:
        os.execv("garbage", ["garbage"])
    except OSError as error:
        print(error.strerror, profiler.running, profiler.sampler.running)
    """
    assert python(tmp_path, source).stdout.endswith("Exec format error True True\nstop True\n")


def test_short_lived_children_leave_no_files(tmp_path):
    source = """
    import multiprocessing, os, subprocess, sys

    for _ in range(10):
        os.fork() or os._exit(0)
        os.wait()
    subprocess.run([sys.executable, "-c", "pass"])
    with multiprocessing.get_context("fork").Pool(3) as pool:  # ends its workers with SIGTERM
        pool.map(abs, range(10))
    print(os.getpid())
    """
    pid = int(python(tmp_path, source, env=ON).stdout)
    assert [(file.pid, file.reason) for file in files_in(tmp_path)] == [(pid, "exit")]


def test_a_child_can_be_left_out_and_none_joins_after_stop(tmp_path):
    source = """
    import os, subprocess, sys, hprof
    child = [sys.executable, "-c", "import sys; print('hprof.engine.profiler' in sys.modules)"]
    with hprof.start():
        subprocess.run(child)
        subprocess.run(child, env=dict(os.environ, HPROF="0"))
    subprocess.run(child)
    """
    assert python(tmp_path, source).stdout.split() == ["True", "False", "False"]


def test_a_child_ends_with_the_thread_that_forked_it(tmp_path):
    source = """
        import os, threading, warnings, hprof
        warnings.simplefilter("ignore", DeprecationWarning)

        def fork():
            global child, hoard
            if (child := os.fork()) == 0:
                hoard = [b"x" * 20_000 for _ in range(2000)]

        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
        assert os.waitpid(child, 0)[1] == 0
    """
    assert python(tmp_path, source, env=ON, timeout=60).stderr == ""
    assert [file.reason for file in files_in(tmp_path)] == ["exit"] * 2
