"""A forked child costs next to nothing until it has lived or grown, whether Python or C forks it."""

import os
import signal
import textwrap

import pytest

from hprof.dumpfile import names
from hprof.dumpfile.facts import read_facts
from running import hprof, python, report, wait_until

ON = {"HPROF": "1"}
HEAD = "import ctypes, os, signal, sys, time\nHOARD = []\n"
# The last two tell CPython nothing, as uWSGI does with and without a master.
FORKS = {
    "os.fork": "os.fork()",
    "C without the GIL": "ctypes.CDLL(None).fork()",
    "C with the GIL": "ctypes.PyDLL(None).fork()",
}
each_fork = pytest.mark.parametrize("fork", FORKS.values(), ids=FORKS)


def run(folder, body, env=ON, **options):
    done = python(folder, HEAD + textwrap.dedent(body), env=env, timeout=60, **options)
    assert "Traceback" not in done.stderr
    return done


def files_of(folder, pid):
    files = {path: names.parse(path.name) for path in folder.glob("hprof-dumps/*")}
    return {name.reason or "recorder": path for path, name in files.items() if name.pid == pid}


@pytest.mark.parametrize("env", [ON, {"HPROF_CONFIG": "my.toml"}], ids=["defaults", "config file"])
def test_a_brief_child_runs_no_python_and_makes_no_file(tmp_path, env):
    (tmp_path / "my.toml").touch()
    body = """
        def note(frame, event, argument):
            if event == "call":
                os.write(1, frame.f_code.co_name.encode())

        began = time.monotonic()
        sys.setprofile(note)
        if os.fork() == 0:
            files = os.listdir("hprof-dumps")
            os._exit(len(files))
        files = os.waitstatus_to_exitcode(os.wait()[1])
        sys.setprofile(None)
        print(files, time.monotonic() - began < 1, file=sys.stderr)
    """
    source = "import os, sys, time" + textwrap.dedent(body)  # ctypes may import threading, which runs there
    done = wait_until(lambda: (each := python(tmp_path, source, env=env)).stderr.endswith("True\n") and each)
    assert (done.stdout, done.stderr) == ("", "1 True\n")


def test_the_parents_timers_rest_in_a_new_child_and_then_go_on(tmp_path):
    body = """
        import hprof
        calls = {}
        hprof.start().every(0.001, lambda: calls.setdefault(os.getpid(), time.monotonic()))
        began = time.monotonic()
        if os.fork() == 0:
            while os.getpid() not in calls:
                time.sleep(0.01)
            os._exit(calls[os.getpid()] < began + 0.5)
        print(os.wait()[1])
    """
    assert run(tmp_path, body).stdout == "0\n"


def test_the_parent_is_still_watched_after_forks_by_several_threads_at_once(tmp_path, launch):
    source = """
        import threading, warnings
        warnings.simplefilter("ignore")

        def fork():
            for _ in range(30):
                os.waitpid(os.fork() or os._exit(0), 0)

        threads = [threading.Thread(target=fork) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print("forked")
        sys.stdin.read()
    """
    parent = launch(HEAD + textwrap.dedent(source), env=ON)
    assert parent.stdout.readline() == "forked\n"
    assert report(tmp_path, hprof(tmp_path, "snapshot", parent.pid).stdout.strip())["complete"]


def test_a_child_that_is_forked_to_run_a_program_starts_no_thread(tmp_path):
    body = """
        import subprocess
        count_threads = lambda: print(len(os.listdir("/proc/self/task")), flush=True)
        subprocess.run("true", preexec_fn=count_threads)
        if os.fork() == 0:
            os._exit(len(os.listdir("/proc/self/task")) > 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(tmp_path, body).stdout == "1\n1\n"


@each_fork
def test_a_child_that_grows_in_one_call_and_is_killed_leaves_its_evidence(tmp_path, fork):
    body = f"""
        def grow():  # no bytecode runs between the growth and the kill
            steps = [(bytearray, 100 << 20), (os.kill, os.getpid(), 9)]
            HOARD.extend(itertools.starmap(operator.call, steps))

        import itertools, operator
        if (child := {fork}) == 0:
            grow()
        print(os.getpid(), child, os.wait()[1])
    """
    parent, child, status = map(int, run(tmp_path, body, ON | {"HPROF_OOM_LIMIT": "90MiB"}).stdout.split())
    files = files_of(tmp_path, child)
    assert status == signal.SIGKILL and set(files) == {"recorder", "near_limit"}
    recorded, dumped = (read_facts(str(files[kind])) for kind in ("recorder", "near_limit"))
    for facts in (recorded, dumped):
        assert (facts["pid"], facts["parent_pid"]) == (child, parent)
    assert abs(recorded["start_ns"] - dumped["start_ns"]) < 20 * 10**6
    # The kill may come before the block's last pages are counted as live.
    site = max(report(tmp_path, files["recorder"])["sites"], key=lambda site: site["allocated_bytes"])
    assert site["allocated_bytes"] >= 100 << 20 and "grow" in [frame["function"] for frame in site["stack"]]


@each_fork
def test_an_idle_child_gets_a_recorder_and_answers(tmp_path, launch, fork):
    source = f"if {fork} == 0:\n    print(os.getpid())\nsys.stdin.read()"
    child = int(launch(HEAD + source, env=ON).stdout.readline())
    wait_until(
        lambda: [path for path in files_of(tmp_path, child).values() if path.stat().st_size], "a recorder"
    )
    found = report(tmp_path, hprof(tmp_path, "snapshot", child).stdout.strip())
    assert (found["process"]["pid"], found["complete"]) == (child, True)
    assert read_facts(str(files_of(tmp_path, child)["recorder"]))["reason"] == "running"


@pytest.mark.parametrize("fork", list(FORKS.values())[1:], ids=list(FORKS)[1:])
def test_a_fork_in_c_leaves_the_child_a_working_gil_however_busy_the_pump_is(tmp_path, fork):
    body = f"""
        import hprof
        hprof.start().every(0.001, lambda: sum(range(20_000)))
        for _ in range(25):
            ctypes.PyDLL(None).usleep(8000)  # long enough for the pump to ask for the GIL
            if {fork} == 0:
                signal.alarm(20)
                sum(number for number in range(1000))
                time.sleep(0.001)
                os._exit(0)
            assert os.wait()[1] == 0
    """
    run(tmp_path, body)


@each_fork
def test_a_plugin_hears_of_each_fork_before_the_child_goes_on(tmp_path, fork):
    body = f"""
        import hprof
        calls = []

        class Mine:
            @hprof.hookimpl
            def hprof_fork(self, profiler):
                calls.append(profiler.is_child)

            @hprof.hookimpl
            def hprof_stop(self, profiler):
                print(calls, flush=True)

        hprof.start().add_plugin(Mine())
        if {fork} == 0:
            calls.append("goes on")
            os._exit(0)
        os.wait()
    """
    assert run(tmp_path, body).stdout == "[True, 'goes on']\n[]\n"


def test_a_young_child_that_uses_the_profiler_finds_it_its_own(tmp_path):
    body = """
        import hprof
        profiler = hprof.start()
        recorder = profiler.recorder
        if os.fork() == 0:
            path = recorder.path
            print(profiler.is_child, f".{os.getpid()}." in path, os.path.exists(path), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(tmp_path, body).stdout == "True True True\n"
    assert not list(tmp_path.glob("hprof-dumps/*"))


def test_a_signal_for_a_young_child_is_not_taken_for_its_parents(tmp_path):
    body = """
        import glob
        if os.fork() == 0:
            ctypes.CDLL(None).kill(os.getpid(), signal.SIGUSR1)
            while not glob.glob(f"hprof-dumps/*.{os.getpid()}.*.hpdump"):
                time.sleep(0.01)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    run(tmp_path, body, ON | {"HPROF_DUMP_SIGNAL": "SIGUSR1"})


@pytest.mark.parametrize(("status", "reasons"), [(0, []), (4, ["exit"])])
def test_an_exit_from_c_does_not_read_as_a_kill(tmp_path, status, reasons):
    run(tmp_path, f"ctypes.CDLL(None).exit({status})", status=status)
    assert [read_facts(str(path))["reason"] for path in tmp_path.glob("hprof-dumps/*")] == reasons


def test_an_idle_child_runs_no_python_until_the_config_file_changes(tmp_path):
    (tmp_path / "my.toml").touch()
    body = """
        import glob, hprof
        from hprof.engine.lifecycle import Engine
        after_fork, heard = Engine.after_fork, []
        Engine.after_fork = lambda *given: (heard.append(True), after_fork(*given))
        profiler = hprof.start()
        if os.fork() == 0:
            while not glob.glob(f"hprof-dumps/*.{os.getpid()}.hprec"):
                time.sleep(0.05)
            print(heard, flush=True)
            with open("my.toml", "w") as file:
                file.write("sampling.stack_depth = 7")
            while not heard or profiler.config["sampling.stack_depth"] != 7:
                time.sleep(0.05)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run(tmp_path, body, {"HPROF_CONFIG": "my.toml"}).stdout == "[]\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_worker_makes_its_recorder_before_it_gives_up_its_rights(tmp_path):
    body = """
        if (child := os.fork()) == 0:
            os.setuid(65534)
            ctypes.CDLL(None).kill(os.getpid(), 9)
        os.wait()
        print(child)
    """
    assert list(files_of(tmp_path, int(run(tmp_path, body).stdout))) == ["recorder"]


def test_a_folder_that_stays_locked_holds_up_a_growing_child_only_once(tmp_path):
    body = """
        import fcntl, glob, resource

        folder = os.open("hprof-dumps", os.O_RDONLY)
        fcntl.lockf(folder, fcntl.LOCK_SH)  # as a process does that is stopped while it makes room
        has_grown, tell = os.pipe()
        if (child := os.fork()) == 0:
            HOARD.extend(bytearray(1 << 20) for _ in range(100))
            os.write(tell, b"%d" % resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw)
            while not glob.glob(f"hprof-dumps/*.{os.getpid()}.hprec"):
                time.sleep(0.01)
            os._exit(0)
        naps = int(os.read(has_grown, 20))
        os.close(folder)
        print(naps, os.wait()[1])
    """
    naps, status = map(int, run(tmp_path, body).stdout.split())
    assert status == 0 and naps < 600  # one wait for the lock is about 250
