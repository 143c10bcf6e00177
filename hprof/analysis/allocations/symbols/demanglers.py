"""Runs the demanglers that the machine has, each in a process of its own.

A symbol may come from a damaged file, and a few hundred bytes of one can crash a demangler or expand to
gigabytes. That costs only the symbol's own name.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

_MOST_FAILURES = 3  # of one demangler on one file; real symbols cause none
_LIMITS = {
    "RLIMIT_CPU": 1,  # second: enough for 100,000 symbols
    "RLIMIT_DATA": 128 << 20,
    "RLIMIT_FSIZE": 8 << 20,  # several times what a process's symbols expand to
    "RLIMIT_CORE": 0,
}
_PATIENCE_SECONDS = 30  # for a demangler that hangs without using the processor
_LONGEST_NAME = 1 << 15

# The C++ runtime is there wherever NumPy's wheels work. It does not know Rust's `_R` symbols.
_RUNTIME = """
import ctypes, sys
demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
demangle.restype = ctypes.c_char_p
for line in sys.stdin.buffer:
    sys.stdout.buffer.write((demangle(line.strip(), None, None, None) or line.strip()) + b"\\n")
    sys.stdout.buffer.flush()
"""


def demangle(symbols: Sequence[str]) -> dict[str, str]:
    """The full names of those symbols that can be demangled. No symbol may have white space."""
    answered: dict[str, str] = {}
    for command in _commands():
        waiting = symbols
        for _ in range(_MOST_FAILURES):
            if not waiting or (answers := _ask(command, waiting)) is None:
                break
            answered.update(zip(waiting, answers, strict=False))
            waiting = waiting[len(answers) + 1 :]  # it failed at the first one without an answer
        if answered:
            break
    return {each: name for each, name in answered.items() if name != each and 0 < len(name) <= _LONGEST_NAME}


def _commands() -> Iterator[list[str]]:
    """Each reads a symbol from a line, and answers with a line before it reads on. The best is first."""
    if program := shutil.which("c++filt"):
        yield [program, "--no-params", "--no-verbose"]
    if program := shutil.which("llvm-cxxfilt"):
        yield [program]
    if os.path.basename(sys.executable or "").startswith("python"):  # and no program that embeds it
        yield [sys.executable, "-I", "-S", "-c", _RUNTIME]


def _nameless_file() -> IO[bytes]:
    """A container may have no folder to write in, and conda's Python may have no `memfd_create`."""
    return open(os.memfd_create("names"), "rb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _ask(command: list[str], symbols: Sequence[str]) -> list[str] | None:
    """The answers up to where it failed. None if it can't be run within the limits, or hangs."""
    if sys.platform != "linux":  # nothing else can limit another process
        return None
    import resource

    environment = {key: value for key, value in os.environ.items() if key in ("PATH", "LD_LIBRARY_PATH")}
    with (
        suppress(OSError, subprocess.TimeoutExpired),
        _nameless_file() as output,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.DEVNULL, env=environment
        ) as process,
    ):
        try:
            for name, most in _LIMITS.items():
                kind = getattr(resource, name)
                inherited = resource.getrlimit(kind)[0]
                limit = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
                resource.prlimit(process.pid, kind, (limit, limit))
            process.communicate("".join(f"{symbol}\n" for symbol in symbols).encode(), _PATIENCE_SECONDS)
        finally:
            process.kill()
        output.seek(0)
        return output.read().decode(errors="replace").split("\n", len(symbols))[:-1]
    return None
