"""The browser libraries that draw the charts: each is its npm package's own build, with its licence.

The build runs this file as a script to fetch them, so it imports only the standard library.
"""

import base64
import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("vendor")
_FETCH_SECONDS = 90


class Library(NamedTuple):
    name: str
    version: str
    sha512: str
    files: tuple[str, ...]

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}"

    def read(self, file: str) -> str:
        return (FOLDER / self.stem / file).read_text("utf-8")


LIBRARIES = (
    Library(
        "d3",
        "7.9.0",
        "e1U46jVP+w7Iut8Jt8ri1YsPOvFpg46k+K8TpCb0P+zjCkjkPnV7WzfDJzMHy1LnA+wj5pLT1wjO901gLXeEhA==",
        ("d3.min.js",),
    ),
    Library(
        "d3-flame-graph",
        "5.0.0",
        "ALZQ4at8Dex8HCoj9D5p5TY6gLNEc2vAZAy+NKO/6GLEfhYJmGxYuRClO6RPoplndyOHxQTPipdlGeMggkjtnQ==",
        ("d3-flamegraph.umd.min.js", "d3-flamegraph.css"),
    ),
    Library(
        "uplot",
        "1.6.32",
        "KIMVnG68zvu5XXUbC4LQEPnhwOxBuLyW1AHtpm6IKTXImkbLgkMy+jabjLgSLMasNuGGzQm/ep3tOkyTxpiQIw==",
        ("uPlot.iife.min.js", "uPlot.min.css"),
    ),
)


def installed() -> bool:
    return all((FOLDER / library.stem).is_dir() for library in LIBRARIES)


def fetch() -> None:
    """Fill FOLDER through npm, which knows the user's mirror and proxy. No package's scripts are run."""
    npm = shutil.which("npm")
    if npm is None:
        raise OSError("npm is not on the PATH")
    with tempfile.TemporaryDirectory() as scratch:
        wanted = [f"{library.name}@{library.version}" for library in LIBRARIES]
        flags = ["--ignore-scripts", "--prefer-offline", "--fetch-retries=0", "--loglevel=error"]
        command = [npm, "pack", *flags, *wanted]
        subprocess.run(command, cwd=scratch, stdout=subprocess.DEVNULL, timeout=_FETCH_SECONDS, check=True)
        FOLDER.mkdir(exist_ok=True)
        for library in LIBRARIES:
            _unpack(library, Path(scratch, f"{library.stem}.tgz"))


def _unpack(library: Library, tarball: Path) -> None:
    if base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode() != library.sha512:
        raise OSError(f"{tarball.name} does not have the pinned checksum")
    # A library's folder appears whole or not at all, also when two builds run at once.
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch, tarfile.open(tarball) as archive:
        staged = Path(scratch, library.stem)
        staged.mkdir()
        for member in ("LICENSE", *(f"dist/{file}" for file in library.files)):
            source = archive.extractfile(f"package/{member}")
            assert source, "the checksum fixes the contents"
            (staged / Path(member).name).write_bytes(source.read())
        try:
            staged.rename(FOLDER / library.stem)
        except OSError:
            if not (FOLDER / library.stem).is_dir():
                raise


if __name__ == "__main__" and not installed():
    try:
        fetch()
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(str(error))
