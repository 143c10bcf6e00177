"""Builds hprof's first release, as a yardstick that is the same on any machine."""

import atexit
import shutil
import subprocess
import sysconfig
import tempfile
import venv
from functools import cache
from pathlib import Path

from benchmarks.harness import PYTHON

COMMIT = "1451747"


@cache
def python() -> str:
    """An interpreter that has that release in place of this hprof, and the very same other packages."""
    folder = Path(tempfile.mkdtemp(prefix="hprof-first-release-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    archive = [
        "git",
        "-C",
        str(Path(__file__).parents[1]),
        "archive",
        "-o",
        str(folder / "source.tar"),
        COMMIT,
    ]
    if (done := subprocess.run(archive, capture_output=True, text=True)).returncode:
        raise SystemExit(f"this benchmark needs a clone that has commit {COMMIT}: {done.stderr.strip()}")
    shutil.unpack_archive(folder / "source.tar", folder / "source")
    venv.create(folder / "venv", symlinks=True)
    interpreter = str(folder / "venv/bin/python")
    install = ["--python", interpreter, "install", "--quiet", "--no-deps", str(folder / "source")]
    subprocess.run([PYTHON, "-m", "pip", *install], check=True, cwd=folder)
    [packages] = folder.glob("venv/lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "hprof" not in each.name and not (packages / each.name).exists():
            (packages / each.name).symlink_to(each)
    return interpreter
