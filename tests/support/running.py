"""Runs Python and hprof as real processes."""

import json
import os
import subprocess
import sys
import textwrap
import time

HPROF = [sys.executable, "-m", "hprof"]


def environment(**extra):
    """This process's environment without hprof's own variables and as a user has it, plus `extra`."""
    kept = {name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("HPROF")}
    for name in ("PYTHONSAFEPATH", "COLUMNS", "LINES"):  # tox sets these for pytest itself
        kept.pop(name, None)
    return kept | {name: str(value) for name, value in extra.items()}


def run(command, cwd, *, env=None, status=0, timeout=180, **options):
    """Run to the end with text output. `status=None` accepts any exit status."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def script(folder, source, name="program.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def python(folder, source, *arguments, **options):
    return run([sys.executable, script(folder, source), *arguments], folder, **options)


def hprof(folder, *arguments, **options):
    return run([*HPROF, *arguments], folder, **options)


def report(folder, path="hprof-dumps"):
    return json.loads(hprof(folder, "report", path, "--json").stdout)


def wait_until(condition, what="the condition", timeout=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value
