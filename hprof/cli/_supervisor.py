"""What `hprof run` turns into while its program runs: `python -I -S _supervisor.py PID RUN FOLDER OOM_KILLS`.

It passes signals on, has the verdict printed, and ends as the program did. It shares the program's memory
limit, so it imports next to nothing. Every signal is blocked from the start, and taken with sigwaitinfo.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # without the enum module

_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH)
_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_ENDS_THE_VERDICT = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_SI_KERNEL = 0x80


class _Witness:
    """Tells a signal sent to the whole process group, which the program has had, from one sent to us alone.

    The kernel does not say. So an idle `cat` sits in the group with every signal blocked, and what is pending
    there was sent to all. It ends when its pipe closes. Without it, every signal counts as ours alone.
    """

    def __init__(self) -> None:
        self._pid, self._pipe = self._spawn()

    def also_got(self, number: int) -> bool:
        try:
            with open(f"/proc/{self._pid}/status", "rb", buffering=0) as status:
                pending = int(status.read().partition(b"ShdPnd:")[2].split()[0], 16)
        except (OSError, IndexError):
            return False
        return bool(pending >> (number - 1) & 1)

    def forget(self) -> None:
        """A pending signal can't be taken back from outside, so a new witness takes over."""
        pipe, (self._pid, self._pipe) = self._pipe, self._spawn()
        os.close(pipe)

    def close(self) -> None:
        os.close(self._pipe)
        try:
            if self._pid and os.waitpid(self._pid, os.WNOHANG)[0] == 0:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        except ChildProcessError:
            pass

    @staticmethod
    def _spawn() -> tuple[int, int]:
        source, sink = os.pipe()
        try:
            actions = [(os.POSIX_SPAWN_DUP2, source, 0), (os.POSIX_SPAWN_CLOSE, 2)]
            return os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=actions), sink
        except OSError:
            return 0, sink
        finally:
            os.close(source)


def _let_go_of_descriptors() -> None:
    """Whoever reads a pipe that the program closes must see its end."""
    null = os.open(os.devnull, os.O_RDWR)
    os.set_inheritable(null, True)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))


def _wait_for_program(pid: int) -> int:
    witness = _Witness()
    try:
        while (status := _reap(pid)) is None:
            if (first := signal.sigwaitinfo(_SIGNALS)).si_signo != signal.SIGCHLD:
                _pass_on(first, pid, witness)
        return status
    finally:
        witness.close()


def _pass_on(first: "signal.struct_siginfo", pid: int, witness: _Witness) -> None:
    received = {first.si_signo: first}
    # systemd and timeout(1) signal this process first, and the others a moment later.
    signal.sigtimedwait((), 0.01)
    while more := signal.sigtimedwait(_SIGNALS - {signal.SIGCHLD}, 0):
        received[more.si_signo] = more
    shared = [number for number in received if witness.also_got(number)]
    if shared:
        witness.forget()
    for number, info in received.items():
        is_typed = info.si_code == _SI_KERNEL and number in _FROM_THE_TERMINAL
        try:
            if (is_typed or number in shared) and os.getpgid(pid) == os.getpgrp():
                continue
            if info.si_pid != pid:
                os.kill(pid, number)
            elif os.getppid():  # the program signals its parent, and means ours
                os.kill(os.getppid(), number)
        except OSError:
            pass


def _reap(pid: int) -> int | None:
    """The wait status of `pid`, if it has ended. As a container's first process, this reaps orphans too."""
    while True:
        found, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if found == 0:
            return None
        if found == pid and not os.WIFSTOPPED(status):
            return status
        # The shell watches this process. SIGSTOP is not copied: its sender will continue only the program.
        if found == pid and os.WSTOPSIG(status) in _STOPS:
            _raise(os.WSTOPSIG(status))


def _raise(number: int) -> None:
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def _print_verdict(status: int) -> bool:
    """In another process, which may not fit. False if it failed or was interrupted."""
    arguments = [sys.executable, "-P", "-m", "hprof.cli._common.verdict", str(status), *sys.argv[1:]]
    try:
        pid = os.posix_spawn(
            sys.executable,
            arguments,
            dict(os.environ, OPENBLAS_NUM_THREADS="1"),
            file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)],
            setsigmask=(),
        )
    except OSError:
        return False
    while (ended := _reap(pid)) is None:
        number = signal.sigwaitinfo(_SIGNALS).si_signo
        if number in _ENDS_THE_VERDICT:
            os.kill(pid, signal.SIGKILL)
        elif number == signal.SIGCONT:
            os.kill(pid, number)
    return ended == 0


def _point_at_files(run: str, folder: str) -> None:
    import shlex

    def worth(name: str) -> tuple[bool, bool, int]:
        is_out_of_memory = ".near_limit" in name or ".memory_error" in name
        return is_out_of_memory, name.endswith(".hpdump"), os.path.getsize(os.path.join(folder, name))

    try:
        path = os.path.join(folder, max((name for name in os.listdir(folder) if run in name), key=worth))
        advice = f"The dump is {path}\n  Read it with: hprof report {shlex.quote(path)}"
        os.write(2, os.fsencode(f"hprof: the analysis did not fit in memory, or was stopped. {advice}\n"))
    except (OSError, ValueError):
        pass


def _end_like(status: int) -> None:
    if os.WIFSIGNALED(status):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of ours would replace the program's
        _raise(os.WTERMSIG(status))
        os._exit(128 + os.WTERMSIG(status))  # a container's first process can't signal itself
    os._exit(os.WEXITSTATUS(status))


def _main(pid: str, run: str, folder: str, oom_kills: str) -> None:
    _let_go_of_descriptors()
    status = _wait_for_program(int(pid))
    try:
        while signal.sigtimedwait(_ENDS_THE_VERDICT, 0):  # these were meant for the program
            pass
        if not _print_verdict(status):
            _point_at_files(run, folder)
    finally:
        _end_like(status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
