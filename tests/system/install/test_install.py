"""hprof as users get it: built, installed into a fresh environment, and run far from the checkout."""

import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from running import run, script

ROOT = Path(__file__).parents[3]
UV = [sys.executable, "-m", "uv", "--quiet"]
# Optimising the C would take most of this suite's time, and the other suites all run on an optimised wheel.
BUILD = {"SKBUILD_CMAKE_BUILD_TYPE": "Debug", "SKBUILD_CMAKE_DEFINE": "CMAKE_C_FLAGS_DEBUG=-O0"}
LEAK = """
    CACHE = {}

    def load(key):
        return str(key) * 2000

    for key in range(10_000, 13_000):
        CACHE[key] = load(key)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, without what git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(["git", "init", "-q"], folder)
    run([*git, f"--work-tree={ROOT}", "add", "."], ROOT)
    run([*git, "commit", "-q", "--no-gpg-sign", "-m", "all"], folder)
    run([*git, "checkout", "."], folder)
    return folder


@pytest.fixture(scope="module")
def sdist(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run([*UV, "build", "--python", sys.executable, "--sdist", "-o", folder, repository], folder)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run([*UV, "build", "--python", sys.executable, "--wheel", "-o", folder, repository], folder, env=BUILD)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git_url"])
def test_the_main_job_runs(source, request, tmp_path):
    programs = tmp_path / "an environment/bin"
    run([sys.executable, "-m", "venv", "--without-pip", programs.parent], tmp_path)
    install = [*UV, "pip", "install", "--python", programs / "python", request.getfixturevalue(source)]
    run(install, tmp_path, env=BUILD)

    def job(*command, **variables):
        return run(command, tmp_path, env={"PYTHONPATH": "", **variables})

    script(tmp_path, LEAK)
    verdict = job(programs / "hprof", "run", "program.py").stderr
    assert "CACHE" in verdict and "program.py:5" in verdict
    job(programs / "hprof", "report", "hprof-dumps", "--html", "report.html")
    assert "CACHE" in (tmp_path / "report.html").read_text()
    shutil.rmtree(tmp_path / "hprof-dumps")

    assert job(programs / "python", "program.py", HPROF="1", HPROF_DUMP_AT_EXIT="1").stderr == ""
    assert "CACHE" in job(programs / "python", "-m", "hprof", "report", "hprof-dumps").stdout
    listing = job(programs / "hprof", "plugins")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["hprof"]
    assert listing.stderr == "" and listing.stdout.count("active") == len(declared)


def test_the_wheel_has_every_module_and_no_c_source(repository, wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    modules = {str(path.relative_to(repository)) for path in repository.glob("hprof/**/*.py")}
    modules |= {str(path.relative_to(repository / "plugins")) for path in repository.glob("plugins/**/*.py")}
    assert modules | {"hprof_autostart.pth", "hprof/py.typed"} <= names
    assert not [name for name in names if name.endswith((".c", ".h")) or name.startswith("tests/")]
