"""`hprof report` as a command."""

import contextlib
import json
import os
import pty
import subprocess

from hprof.dumpfile.names import dump_name
from running import HPROF, environment, hprof
from showcase import showcase

RUN = "20231114-221320-ab12"


def test_progress_shows_on_a_terminal_and_nowhere_else(tmp_path):
    showcase().write(tmp_path / "a.hpdump")
    piped = hprof(tmp_path, "report", "a.hpdump", "--json")
    assert piped.stderr == ""
    ours, theirs = pty.openpty()
    command = [*HPROF, "report", "a.hpdump", "--json"]
    with (
        open(tmp_path / "out", "w") as out,
        subprocess.Popen(command, cwd=tmp_path, env=environment(TERM="xterm"), stdout=out, stderr=theirs),
    ):
        os.close(theirs)
        seen = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(ours, 4096):
                seen += more
    os.close(ours)
    assert b"Reading" in seen
    assert (tmp_path / "out").read_text() == piped.stdout


def test_pid_picks_a_process_and_the_other_flags_filter_it(tmp_path):
    for pid, entries in ((1, 40), (2, 5)):
        showcase(entries, pid=pid).write(tmp_path / dump_name(RUN, pid, "manual"))

    def sites(*flags):
        report = json.loads(hprof(tmp_path, "report", ".", "--json", *flags).stdout)
        return report["process"]["pid"], [site["live_bytes"] >> 20 for site in report["sites"]]

    assert sites("--pid", "2") == (2, [10, 5, 0])
    assert sites("--time-origin", "30s") == (1, [10])
