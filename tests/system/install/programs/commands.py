"""Runs the commands of a JSON file in one process, and writes each one's status and output to another."""

import contextlib
import io
import json
import sys
from pathlib import Path

from hprof.cli import main


def result_of(words):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        return main(words), stdout.getvalue(), stderr.getvalue()


commands, results = map(Path, sys.argv[1:])
results.write_text(json.dumps([result_of(words) for words in json.loads(commands.read_text())]))
