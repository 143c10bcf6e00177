"""`hprof run` must be invisible to the program and to whoever started it."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from running import HPROF, environment, hprof, report, run, script, wait_until

RUN = [*HPROF, "run"]
LEAK = """
    CACHE = {}

    def fill():
        for key in range(2000):
            CACHE[key] = bytes(10_000)

    fill()
"""


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def test_a_script_keeps_its_arguments_streams_and_status_and_its_leak_is_named(tmp_path):
    ending = """
    import sys
    print(sys.argv, __name__, sys.path[0], sys.stdin.read())
    sys.exit(7)
    """
    script(tmp_path, LEAK + ending)
    done = hprof(tmp_path, "run", "-o", "out", "program.py", "-o", "--", "--help", "", input="in", status=7)
    assert done.stdout == f"['program.py', '-o', '--', '--help', ''] __main__ {tmp_path} in\n"
    assert "CACHE" in done.stderr and "program.py:6" in done.stderr and "hprof report" in done.stderr
    assert report(tmp_path, "out")["reason"] == "exit"


def test_a_module_gets_the_config_and_the_flags(tmp_path):
    source = """
    import sys, hprof
    config = hprof.start().config
    print(sys.argv[1:], [config[key] for key in ("sampling.interval", "sampling.stack_depth", "dump.peak")])
    """
    script(tmp_path, source, "module.py")
    (tmp_path / "my.toml").write_text("sampling = { interval = 4096, stack_depth = 5 }\ndump.at_exit = false")
    flags = ["-c", "my.toml", "--set", "sampling.stack-depth=9", "--peak"]
    done = hprof(tmp_path, "run", *flags, "-m", "module", "-c", "x", env={"PYTHONPATH": tmp_path})
    assert done.stdout == "['-c', 'x'] [4096, 9, True]\n"
    assert not list(tmp_path.glob("hprof-dumps/*.exit.hpdump"))


def test_a_program_inherits_signal_state_and_descriptors_as_it_would_from_a_shell(tmp_path):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    with open(os.devnull) as extra:
        options = {"preexec_fn": prepare, "pass_fds": [extra.fileno()]}
        for program in (["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            wrapped = run([*RUN, *program], tmp_path, **options)
            assert wrapped.stdout == run(program, tmp_path, **options).stdout
    assert "left no dump" in wrapped.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "sampling.intervall=1k", "program.py"], "did you mean sampling.interval"),
        (["-c", "missing.toml", "program.py"], "missing.toml"),
        (["-o", "program.py", "program.py"], "is a file"),
        (["other.py"], "there is no file other.py"),
        (["./garbage"], "Exec format error"),
        ([], "name a script"),
    ],
)
def test_bad_input_is_refused_before_the_program_starts(tmp_path, words, cause):
    script(tmp_path, "print('started')")
    script(tmp_path, "\0", "garbage").chmod(0o755)
    done = hprof(tmp_path, "run", *words, status=2)
    [line] = done.stderr.splitlines()
    assert cause in line and done.stdout == ""


def test_a_killed_program_gets_its_verdict_and_the_same_death(tmp_path):
    script(tmp_path, LEAK + "    import os; os.kill(os.getpid(), 9)")
    done = hprof(tmp_path, "run", "program.py", status=-signal.SIGKILL)
    assert "killed" in done.stderr and "program.py:6" in done.stderr


def test_an_analysis_that_does_not_fit_leaves_the_path_and_the_command(tmp_path):
    script(tmp_path, LEAK + "    raise SystemExit(3)")
    done = run(["sh", "-c", 'ulimit -v 110000; exec "$@"', "-", *RUN, "program.py"], tmp_path, status=3)
    [dump] = tmp_path.glob("hprof-dumps/*.hpdump")
    assert f"hprof report {dump}" in done.stderr and "Traceback" not in done.stderr


ECHO_SIGNALS = """
    import os, signal
    wanted = [signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGRTMIN, signal.SIGRTMAX]
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print(os.getpid())
    while (number := signal.sigwait(wanted)) != signal.SIGRTMAX:
        print(int(number))
    os.kill(os.getpid(), signal.SIGKILL)
"""
QUIET_RUN = [*RUN, "--set", "sampling.enabled=false"]


def wait_for_supervisor(pid):
    wait_until(lambda: len(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()) == 2)


def test_each_signal_arrives_once_whether_sent_to_the_wrapper_or_to_its_group(launch):
    process = launch(ECHO_SIGNALS, before=QUIET_RUN)
    process.stdout.readline()
    wait_for_supervisor(process.pid)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN):
        os.killpg(process.pid, number)
        assert int(process.stdout.readline()) == number
        os.kill(process.pid, signal.SIGHUP)  # a copy of the first would be passed on before or with this
        assert int(process.stdout.readline()) == signal.SIGHUP
    os.kill(process.pid, signal.SIGTERM)
    os.kill(process.pid, signal.SIGRTMAX)
    assert process.stdout.read() == "15\n"


def test_the_wrapper_stops_continues_and_dies_with_its_program(launch):
    process = launch(ECHO_SIGNALS, before=QUIET_RUN, process_group=0)
    program = int(process.stdout.readline())
    os.kill(process.pid, signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    assert state_of(program) == "T"
    os.kill(process.pid, signal.SIGCONT)
    wait_until(lambda: state_of(program) != "T")
    process.kill()
    wait_until(lambda: state_of(program) == "Z", "the program to die")


def test_the_program_has_the_terminal_and_one_ctrl_c(tmp_path):
    source = """
    import os, signal, sys
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print("ready", sys.stdout.isatty(), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
    signal.sigwait([signal.SIGINT])
    print("again", signal.sigtimedwait([signal.SIGINT], 0.3), flush=True)
    """
    keyboard, terminal = pty.openpty()
    command = [*QUIET_RUN, "--set", "dump.at_exit=false", script(tmp_path, source)]
    process = subprocess.Popen(
        command, cwd=tmp_path, env=environment(), preexec_fn=lambda: os.login_tty(terminal)
    )
    os.close(terminal)
    with process, open(keyboard, "rb", buffering=0) as screen:
        assert screen.readline() == b"ready True True\r\n"
        os.write(keyboard, b"\x03")
        assert screen.readline().endswith(b"again None\r\n")
        assert process.wait() == 0


def test_the_waiting_wrapper_is_no_larger_than_a_bare_python_and_holds_no_pipe(launch, tmp_path):
    def private_kib(status):
        return int(status.partition("RssAnon:")[2].split()[0])

    process = launch("import os; os.close(1); os.read(0, 1)", before=QUIET_RUN)
    assert process.stdout.read() == ""
    wait_for_supervisor(process.pid)
    bare = run([sys.executable, "-c", "print(open('/proc/self/status').read())"], tmp_path).stdout
    assert private_kib(Path(f"/proc/{process.pid}/status").read_text()) < private_kib(bare) + 1500


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "dump.at_exit=false"], "dump.at_exit is off"),
        (["--set", "plugins.disable=dump"], "the dump plugin is disabled"),
        (["-o", "/dev/null/dumps"], "can't be written"),
    ],
)
def test_a_run_without_a_dump_says_why(tmp_path, flags, cause):
    assert cause in hprof(tmp_path, "run", *flags, "true").stderr
