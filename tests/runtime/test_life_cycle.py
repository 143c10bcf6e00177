"""Starting and stopping, with and without a wrapper, and what the program may not notice of it."""

import sys

import pytest

from running import python, run, script


def test_stopping_leaves_the_process_as_it_was_and_starting_again_works(tmp_path):
    source = """
    import gc, os, signal, sys, threading, time, hprof

    def state():
        status = [line for line in open("/proc/self/status") if line[:6] in ("SigBlk", "SigIgn", "SigCgt")]
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        return status, handlers, dict(os.environ), threading.enumerate(), sys.gettrace(), sys.getprofile()

    def threads():
        return len(os.listdir("/proc/self/task"))

    threading.Thread(target=int).start()  # glibc installs handlers of its own with the first thread
    while threads() > 1:
        time.sleep(0.01)
    before = state()
    for _ in range(3):
        with hprof.start() as profiler:
            assert hprof.start() is profiler and profiler.running
            assert state()[:2] == before[:2] and state()[3:] == before[3:]
            kept = bytearray(10_000_000)
            assert profiler.sampler.live_bytes >= len(kept)
        assert state() == before and not profiler.running and not gc.callbacks
        while threads() > 1:
            time.sleep(0.01)
    try:
        profiler.configure({"sampling.interval": 1000})
    except hprof.Error as error:
        print(error)
    """
    done = python(tmp_path, source, timeout=60)
    assert "has stopped" in done.stdout and done.stderr == ""
    assert not list(tmp_path.glob("hprof-dumps/*"))


def test_a_wrong_config_changes_nothing(tmp_path):
    source = """
    import os, hprof

    def refused(call, settings):
        try:
            call(settings)
        except hprof.ConfigError as error:
            return "sampling.interval" in str(error)

    print(refused(hprof.start, {"sampling.interval": "often"}), len(os.listdir("/proc/self/task")))
    profiler = hprof.start({"sampling": {"interval": "1MiB"}})
    print(refused(profiler.configure, {"sampling.intervl": 1, "sampling.enabled": False}))
    print(profiler.sampler.running, profiler.sampler.interval)
    """
    assert python(tmp_path, source).stdout == "True 1\nTrue\nTrue 1048576\n"


def test_a_snapshot_imports_no_part_of_hprof_once_it_has_started(tmp_path):
    """On hprof's thread that would change sys.modules under the program, and on another be sampled."""
    source = """
    import sys, hprof

    hprof.start()
    before = set(sys.modules)
    hprof.snapshot()
    print([name for name in set(sys.modules) - before if name.startswith("hprof.engine")])
    """
    assert python(tmp_path, source).stdout == "[]\n"


def test_a_profilers_attributes_can_be_set(tmp_path):
    source = """
    import hprof

    profiler = hprof.start()
    profiler.labels, profiler.is_child = {"role": "worker"}, True
    print(profiler.is_child, hprof.load(profiler.snapshot().path).process["labels"])
    """
    assert python(tmp_path, source).stdout == "True {'role': 'worker'}\n"


TELL = """
    import sys
    modules = {name.removeprefix("hprof.imports.private.").partition(".")[0] for name in sys.modules}
    profiler = "hprof.engine.profiler" in sys.modules and sys.modules["hprof.engine.profiler"].current()
    watched = {"hprof", "numpy", "rich", "click", "watchdog", "threading"}
    print(profiler and profiler.sampler.interval, sorted(modules & watched))
"""


@pytest.mark.parametrize(
    ("variables", "printed"),
    [
        ({}, "False []"),
        ({"HPROF": "1"}, "524288 ['hprof']"),
        ({"HPROF": "1", "HPROF_SAMPLING_INTERVAL": "1MiB"}, "1048576 ['hprof']"),
        ({"HPROF_CONFIG": "my.toml"}, "4096 ['hprof']"),
        ({"HPROF": "off", "HPROF_CONFIG": "my.toml"}, "False ['hprof']"),
    ],
)
def test_variables_start_it_with_no_wrapper(tmp_path, variables, printed):
    (tmp_path / "my.toml").write_text("sampling.interval = '4KiB'")
    done = python(tmp_path, TELL, env=variables)
    assert (done.stdout.strip(), done.stderr) == (printed, "")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("raise SystemExit(4)", 4),
        ("1 / 0", 1),
        ("os._exit(5)", 5),
        ("signal.raise_signal(15)", -15),
    ],
)
def test_plugins_are_stopped_once_however_the_program_ends(tmp_path, ending, status):
    source = f"""
    import os, signal, hprof

    class Last:
        @hprof.hookimpl
        def hprof_stop(self, profiler):
            print("stop", profiler.exiting, flush=True)

    hprof.start().add_plugin(Last())
    {ending}
    """
    assert python(tmp_path, source, status=status).stdout == "stop True\n"
    assert not list(tmp_path.glob("hprof-dumps/*.hprec"))


def test_no_warning_and_no_stray_child(tmp_path):
    source = """if True:
    import os, signal, subprocess, hprof
    endings = []
    signal.signal(signal.SIGCHLD, lambda *_: endings.append(1))
    hprof.snapshot("one.hpdump")
    hprof.snapshot("two.hpdump", sync=False)
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no child", endings)
    for _ in range(20):
        if os.fork() == 0:
            os._exit(0)
        os.wait()
    subprocess.run("true", preexec_fn=int)
    """
    (tmp_path / "hprof.toml").touch()
    done = run([sys.executable, "-X", "dev", "-W", "error", "-c", source], tmp_path, env={"HPROF": "1"})
    assert (done.stdout, done.stderr) == ("no child []\n", "")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="older versions do not warn")
def test_the_programs_own_threads_are_still_warned_of_at_its_own_line(tmp_path):
    source = """
    import os, threading, time
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
    os.fork() or os._exit(0)
    """
    assert "program.py:4: DeprecationWarning" in python(tmp_path, source, env={"HPROF": "1"}).stderr


def test_only_the_outermost_with_block_stops_the_profiler(tmp_path):
    source = """
        import hprof
        with hprof.start() as profiler:
            with hprof.start():
                pass
            print(profiler.running)
        print(profiler.running)
    """
    assert python(tmp_path, source).stdout.split() == ["True", "False"]
    assert python(tmp_path, source, env={"HPROF": 1}).stdout.split() == ["True", "True"]


def test_a_wrong_argument_is_refused_at_the_call(tmp_path):
    source = """
        import hprof, signal
        profiler = hprof.start()
        profiler.every("1 min", print)
        for call in (
            lambda: profiler.every("soon", print),
            lambda: profiler.every(1, None),
            lambda: profiler.on_signal(signal.SIGUSR1, None),
            lambda: profiler.configure("hprof.toml"),
            lambda: profiler.add_plugin("oom"),
            lambda: profiler.snapshot(reason=3),
        ):
            try:
                call()
            except hprof.Error as error:
                print(error)
    """
    causes = ["a duration", "a function", "a function", "a mapping", "not a name", "reason"]
    for line, cause in zip(python(tmp_path, source).stdout.splitlines(), causes, strict=True):
        assert cause in line


def test_a_stop_from_another_thread_waits_for_the_start(tmp_path):
    plugin = """
        import threading, hprof

        @hprof.hookimpl
        def hprof_start(profiler):
            (stopper := threading.Thread(target=profiler.stop)).start()
            stopper.join(0.2)
            print(profiler.running)
    """
    script(tmp_path, plugin, "slow.py")
    (package := tmp_path / "slow-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: slow\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[hprof]\nslow = slow\n")
    done = python(tmp_path, "import hprof; hprof.start()", env={"PYTHONPATH": tmp_path})
    assert (done.stdout, done.stderr) == ("True\n", "")
