import sys
from pathlib import Path

import pytest

from arm.guest import CACHE, SUITE, Guest
from running import run

ROOT = Path(__file__).parents[3]
UV = [sys.executable, "-m", "uv", "--quiet"]
COMPILER = "aarch64-linux-gnu-gcc"
HEADERS = CACHE / "root/usr/include"
# Return addresses are signed, as newer distributions have them by default.
FLAGS = ["-mbranch-protection=standard", "-idirafter", str(HEADERS)]
CROSS_BUILD = {
    "CC": COMPILER,
    "CFLAGS": " ".join(FLAGS),
    "_PYTHON_HOST_PLATFORM": "linux-aarch64",
    "SETUPTOOLS_EXT_SUFFIX": ".cpython-311-aarch64-linux-gnu.so",
    "SKBUILD_CMAKE_DEFINE": "HPROF_WERROR=ON;CMAKE_SYSTEM_NAME=Linux;CMAKE_SYSTEM_PROCESSOR=aarch64;"
    f"Python_INCLUDE_DIR={HEADERS}/python3.11",
}


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The optimised wheel, installed with the ARM builds of its dependencies."""
    folder = tmp_path_factory.mktemp("packages")
    build = [*UV, "build", "--python", sys.executable, "--wheel", "-o", folder, ROOT]
    run(build, folder, env=CROSS_BUILD, timeout=1800)
    install = [
        *UV,
        "pip",
        "install",
        "--python",
        sys.executable,
        "--target",
        "installed",
        *folder.glob("*.whl"),
    ]
    run([*install, "--python-platform", "aarch64-manylinux_2_36"], folder, timeout=900)
    unused = r"/(tests|testing|f2py|lexers)/"
    run([sys.executable, "-m", "compileall", "-q", "-x", unused, "installed"], folder, timeout=900)
    return folder / "installed"


@pytest.fixture(
    scope="session",
    params=[16, *(pytest.param(kib, marks=pytest.mark.thorough) for kib in (4, 64))],
    ids="{}KiB".format,
)
def guest(request, packages, tmp_path_factory):
    """The other suites all have pages of 4 KiB, so the usual guest has larger ones."""
    run(["bash", SUITE / "kernel.sh", request.param], ROOT, timeout=3000)
    machine = Guest(request.param, packages, tmp_path_factory.mktemp("guest"))
    yield machine
    machine.close()


@pytest.fixture(scope="session")
def cross_compile():
    def build(source, target, *flags):
        command = [
            COMPILER,
            *FLAGS,
            f"-I{HEADERS}/python3.11",
            "-shared",
            "-fPIC",
            source,
            "-o",
            target,
            *flags,
        ]
        run(command, target.parent, timeout=900)
        return target

    return build
