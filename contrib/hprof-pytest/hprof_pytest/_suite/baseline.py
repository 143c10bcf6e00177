"""The baseline file: a line for each test, so that it reads and merges well."""

import json
import math
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from hprof_pytest import _thresholds as thresholds

_FIRST_LINE = "# hprof-pytest baseline, format 1"
_HEAD = f"""{_FIRST_LINE}
# Each test's peak and what it leaves behind, in bytes.
# To accept a test's new figures, delete its line and run again.
"""
_ROW = re.compile(r" *([0-9]{1,18}) +([0-9]{1,18}) +(\S.*)")
_PROJECT_FILES = ("pyproject.toml", "pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "setup.py", ".git")


class Figures(NamedTuple):
    peak: int = 0
    left: int = 0

    def allowed(self) -> "Figures":
        return Figures(_allowed(self.peak, thresholds.LEAST_PEAK), _allowed(self.left, thresholds.LEAST_LEFT))


def _allowed(old: int, least: int) -> int:
    """The growth g at which g = errors × √((old + old + g) × interval), and then a share on top."""
    half = thresholds.STANDARD_ERRORS**2 * thresholds.BASELINE_INTERVAL / 2
    chance = half + math.sqrt(half**2 + 4 * half * old)
    return round(old * (1 + thresholds.GROWTH_SHARE) + max(chance, least))


def path_of(config: pytest.Config) -> Path | None:
    given = config.getoption("hprof_baseline")
    return None if given is None else config.invocation_params.dir / os.path.expanduser(given)


def key_of(item: pytest.Item) -> str:
    """Like the node id. That depends on pytest's rootdir, which a mere path on the command line can move."""
    root = _project_of(item.path.parent) or item.config.invocation_params.dir
    inside = [node.name for node in item.listchain() if node.path == item.path][1:] or [item.name]
    key = "::".join([os.path.relpath(item.path, root), *inside])
    return key if key.isprintable() and key == key.strip() else json.dumps(key)


@cache
def _project_of(folder: Path) -> Path | None:
    folders = (folder, *folder.parents)
    return next((each for each in folders if any((each / name).exists() for name in _PROJECT_FILES)), None)


def read(path: Path) -> dict[str, Figures]:
    """Empty if there is no file yet. One that is not wholly a baseline is an error, so it is not written."""
    if path.exists() and not path.is_file():
        raise _error(path, "is not a file")
    try:
        lines = path.read_bytes().decode("utf-8-sig", errors="replace").splitlines()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise _error(path, f"can't be read: {error.strerror}") from None
    if lines and lines[0].rstrip() != _FIRST_LINE:
        raise _error(
            path, f"is not a baseline that this version can read: it must begin with {_FIRST_LINE!r}"
        )
    figures = {}
    for number, line in enumerate(lines, 1):
        if row := "\ufffd" not in line and _ROW.fullmatch(line.rstrip()):
            figures[row[3]] = Figures(int(row[1]), int(row[2]))
        elif line.strip() and not line.startswith("#"):
            raise _error(path, f"is damaged at line {number}. Mend or delete that line: {line[:60]!r}")
    return figures


def add(path: Path, new: Mapping[str, Figures]) -> None:
    """Figures that the file has stay as they are, so that small growths add up to a failure."""
    path = path.resolve()
    rows = sorted({**new, **read(path)}.items())
    text = _HEAD + "".join(f"{peak:>11} {left:>11}  {key}\n" for key, (peak, left) in rows)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _error(path, f"can't be written: {error.strerror}") from None


def _error(path: Path, fault: str) -> pytest.UsageError:
    return pytest.UsageError(f"--hprof-baseline: {path} {fault}. It was left as it is.")
