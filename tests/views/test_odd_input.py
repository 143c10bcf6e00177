"""Commands and `hprof.load`, given what is odd but honest."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest

import hprof
import running
from running import HPROF, environment
from showcase import showcase

RECORDER = Path(__file__).parents[1] / "compat/fixtures/v1.hprec.gz"


@pytest.fixture
def dump(tmp_path):
    showcase().write(tmp_path / "a.hpdump")
    return tmp_path / "a.hpdump"


def output(folder, *words, encoding, **options):
    variables = environment(PYTHONIOENCODING=encoding)
    done = subprocess.run([*HPROF, *words], cwd=folder, env=variables, capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def test_a_terminal_without_arrows_gets_their_spelling(dump):
    rich, plain = (output(dump.parent, "report", dump, encoding=name) for name in ("utf-8", "latin-1"))
    assert plain.count(b" -> ") == rich.count(" → ".encode()) > 0


def test_a_name_that_is_not_text_is_printed_as_its_bytes(tmp_path):
    assert b'"caf\xe9"' in output(tmp_path, "config", "--set", b"output_dir=caf\xe9", encoding="utf-8")


def test_a_closed_stdout_is_no_error(dump):
    assert output(dump.parent, "report", dump, encoding="utf-8", preexec_fn=lambda: os.close(1)) == b""


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["report", ""], "it is empty"),
        (["run", "-o", "", "true"], "it is empty"),
        (["snapshot", "gunicorn"], "'gunicorn' is not the id of a process"),
        (["run", "-c", "print(1)"], "hprof run python -c CODE"),
    ],
)
def test_a_slip_gets_one_line(tmp_path, words, cause):
    [line] = running.hprof(tmp_path, *words, status=2).stderr.splitlines()
    assert cause in line


def test_a_recorder_file_is_known_under_any_name(tmp_path):
    (tmp_path / "download").write_bytes(gzip.decompress(RECORDER.read_bytes()))
    assert hprof.load(tmp_path / "download").sites()


def test_a_path_may_be_bytes(dump):
    assert hprof.load(os.fsencode(dump.parent)).path == str(dump)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda dump: hprof.load(None), "takes a path"),
        (lambda dump: dump.find(dict), "by its name"),
        (lambda dump: dump.why(dict), "by its name"),
        (lambda dump: dump.object("0x10"), "the number that id"),
        (lambda dump: dump.diff(dump.path), "takes a Dump"),
    ],
)
def test_a_wrong_argument_is_named(dump, call, cause):
    with pytest.raises(hprof.Error, match=cause):
        call(hprof.load(dump))
