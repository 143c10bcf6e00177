import functools
import sys
from pathlib import Path

import pytest

from running import run

ROOT = Path(__file__).parents[3]
UV = [sys.executable, "-m", "uv", "--quiet"]
# Optimising the C would take most of this suite's time, and moves no field.
BUILD = {
    "SKBUILD_CMAKE_BUILD_TYPE": "Debug",
    "SKBUILD_CMAKE_DEFINE": "CMAKE_C_FLAGS_DEBUG=-O0 -DNDEBUG -fdata-sections;HPROF_WERROR=ON",
}


@pytest.fixture(scope="session")
def prefix_of():
    """Where setup.sh has put a release. A name such as "3.13" stands for the newest."""
    return lambda release: ROOT / ".ci/cache/patches" / release


@pytest.fixture(scope="session")
def build_on(prefix_of, tmp_path_factory):
    """Gives a folder with the wheel, and the object files under it."""

    @functools.cache
    def build(release):
        folder = tmp_path_factory.mktemp("wheel")
        command = [*UV, "build", "--python", prefix_of(release) / "bin/python", "--wheel", "-o", folder, ROOT]
        run(command, folder, env=BUILD | {"SKBUILD_BUILD_DIR": folder / "build"}, timeout=600)
        return folder

    return build


@pytest.fixture(
    scope="session",
    params=[
        ("3.12.0", "3.12"),
        ("3.12", "3.12.0"),
        ("3.13.0", "3.13"),
        ("3.13", "3.13.0"),
        ("3.14.0", "3.14"),
        ("3.14", "3.14.0"),
        ("3.14.0", "3.14.4"),
        ("3.14", "3.14.4"),
    ],
    ids="{0[0]}-on-{0[1]}".format,
)
def python(request, prefix_of, build_on, tmp_path_factory):
    """One release, with the wheel that was built on another."""
    builder, runner = request.param
    folder = tmp_path_factory.mktemp("venv")
    [wheel] = build_on(builder).glob("*.whl")
    run([*UV, "venv", "--python", prefix_of(runner) / "bin/python", folder], folder)
    run([*UV, "pip", "install", "--python", folder / "bin/python", wheel], folder)
    return folder / "bin/python"
