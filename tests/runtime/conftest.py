import os
import signal
import subprocess
import sys

import pytest

from running import environment, script


@pytest.fixture
def launch(tmp_path):
    """Start a program in a session of its own, with pipes. Its whole process group ends with the test."""
    started = []

    def launch(source, *, before=(sys.executable,), env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*before, script(tmp_path, source)],
            cwd=tmp_path,
            env=environment(PYTHONUNBUFFERED=1, **(env or {})),
            text=True,
            **(pipes | ({} if "process_group" in options else {"start_new_session": True}) | options),
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        with process:
            pass
