"""Where hprof can't profile, it still installs and reads dumps, and refuses the rest in one line.

The wheels for musl and Windows are really built, and the one for Windows really runs, under Wine. The other
runs are simulated: a Python with glibc has musl's wheel, and programs/pretend.py takes away what macOS or
Windows lacks.
"""

import json
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

from hprof.native import _graph
from running import run, script

pytestmark = pytest.mark.timeout(1800)  # the first test of a platform waits for its installation

ROOT = Path(__file__).parents[3]
PROGRAMS = Path(__file__).with_name("programs")
UV = [sys.executable, "-m", "uv", "--quiet"]
REFUSAL = r"profiling needs CPython .* on 64-bit Linux with glibc.*dumps can still be read here\)"
READERS = [
    "report old.hpdump",
    "report new.hpdump --json",
    "report hprof-dumps",
    "report new.hpdump --html out.html",
    "why new.hpdump Order",
    "diff old.hpdump new.hpdump",
    "query new.hpdump 'select type, count(*) from objects group by all order by 2 desc, 1 limit 5'",
    *(
        f"export new.hpdump -o out.{format} --format {format}"
        for format in ("pprof", "heapsnapshot", "collapsed")
    ),
    "config",
    "plugins",
]


class Platform(NamedTuple):
    name: str
    python: list
    env: dict


def build(folder, defines="", **variables):
    settings = {"SKBUILD_CMAKE_BUILD_TYPE": "Debug", "SKBUILD_CMAKE_DEFINE": f"HPROF_WERROR=ON{defines}"}
    command = [*UV, "build", "--python", sys.executable, "--wheel", "-o", folder, ROOT]
    run(command, folder, env=settings | variables, timeout=900)
    [wheel] = folder.glob("*.whl")
    return wheel


def extensions_in(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    return [Path(name).name.partition(".")[0] for name in names if name.endswith((".so", ".pyd"))]


@pytest.fixture(scope="module")
def musl_wheel(tmp_path_factory):
    return build(tmp_path_factory.mktemp("musl"), CC="musl-gcc")


@pytest.fixture(scope="module")
def without_core(musl_wheel, tmp_path_factory):
    """This Python can't load a library that needs musl, so it gets the same one built with glibc."""
    folder = tmp_path_factory.mktemp("venv")
    run([*UV, "venv", "--python", sys.executable, folder], folder)
    run(
        [*UV, "pip", "install", "--python", folder / "bin/python", f"{musl_wheel}[query]"],
        folder,
        timeout=900,
    )
    [graph] = folder.glob("lib/*/site-packages/hprof/native/_graph.*.so")
    graph.unlink()  # it may be a link into uv's cache
    shutil.copy(_graph.__file__, graph)
    shutil.copy(PROGRAMS / "pretend.py", graph.parents[2] / "sitecustomize.py")
    return folder / "bin/python"


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    folder, windows = tmp_path_factory.mktemp("wine"), ROOT / ".ci/cache/windows"
    run(["bash", Path(__file__).with_name("wine.sh")], ROOT, timeout=1200)
    defines = f";CMAKE_SYSTEM_NAME=Windows;Python_INCLUDE_DIR={windows}/include"
    defines += f";Python_LIBRARY={windows}/libs/python311.lib"
    compiler = {"CC": "x86_64-w64-mingw32-gcc", "CFLAGS": "-DMS_WIN64"}
    tags = {"_PYTHON_HOST_PLATFORM": "win-amd64", "SETUPTOOLS_EXT_SUFFIX": ".cp311-win_amd64.pyd"}
    wheel = build(folder, defines, **compiler, **tags)
    assert extensions_in(wheel) == ["_graph"]
    home = shutil.copytree(windows, folder / "python", symlinks=True)
    install = [*UV, "pip", "install", "--python", sys.executable, "--python-platform", "windows"]
    run([*install, "--target", home / "Lib/site-packages", f"{wheel}[query]"], folder, timeout=900)
    # NumPy needs Microsoft's C library, which comes with this Python. A crash must not wait for a debugger.
    overrides = "ucrtbase=n;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d"
    env = {"WINEPREFIX": folder / "prefix", "WINEDEBUG": "-all", "WINEDLLOVERRIDES": overrides}
    run(
        ["wine", "winecfg", "-v", "win10"],
        folder,
        env=env | {"WINEDLLOVERRIDES": overrides.partition(";")[2]},
        timeout=900,
    )
    yield Platform("win32", ["wine", home / "python.exe"], env)
    run(["wineserver", "--wait"], folder, env=env)


@pytest.fixture(
    scope="module", params=["musl", "darwin", "win32", pytest.param("wine", marks=pytest.mark.thorough)]
)
def platform(request):
    if request.param == "wine":
        return request.getfixturevalue("wine")
    python = [request.getfixturevalue("without_core")]
    if request.param == "musl":
        return Platform("linux", python, {})
    return Platform(request.param, python, {"PRETEND": request.param})


def run_python(platform, folder, *words, env=(), **options):
    variables = platform.env | {"XDG_CACHE_HOME": folder / "cache", "PYTHONHASHSEED": 0} | dict(env)
    return run([*platform.python, *words], folder, env=variables, input="", timeout=900, **options)


def results_of(platform, folder, commands):
    (folder / "commands.json").write_text(json.dumps([*map(shlex.split, commands)]))
    run_python(platform, folder, PROGRAMS / "commands.py", "commands.json", "results.json")
    return dict(zip(commands, json.loads((folder / "results.json").read_text()), strict=True))


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """Two dumps, and the recorder file of a death by a signal that each platform numbers its own way."""
    folder = tmp_path_factory.mktemp("dumps")
    source = """
        import os, signal, hprof
        class Order:
            def __init__(self):
                self.größe = b"x" * (16 << 20)
        ORDERS = [Order()]
        hprof.snapshot("old.hpdump")
        ORDERS += [Order(), Order()]
        hprof.snapshot("new.hpdump")
        os.kill(os.getpid(), signal.SIGUSR1)
    """
    command = [sys.executable, "-m", "hprof", "run", "--set", "dump.peak=false", script(folder, source)]
    run(command, folder, status=None)
    return folder


@pytest.fixture(scope="module")
def on_linux(dumps, tmp_path_factory):
    folder = shutil.copytree(dumps, tmp_path_factory.mktemp("linux"), dirs_exist_ok=True)
    return folder, results_of(Platform("linux", [sys.executable], {}), folder, READERS)


def test_a_build_against_musl_has_the_reader_and_no_core(musl_wheel, tmp_path):
    assert extensions_in(musl_wheel) == ["_graph"]
    zipfile.ZipFile(musl_wheel).extractall(tmp_path)
    needed = run(["readelf", "--dynamic", *tmp_path.rglob("*.so")], tmp_path).stdout
    assert re.findall(r"NEEDED.*\[(.*)\]", needed) == ["libc.so"]


def test_the_commands_that_read_say_what_they_say_on_linux(platform, dumps, on_linux, tmp_path):
    shutil.copytree(dumps, tmp_path, dirs_exist_ok=True)
    found, (folder, expected) = results_of(platform, tmp_path, READERS), on_linux
    assert "ORDERS" in expected["report old.hpdump"][1] and "SIGUSR1" in expected["report hprof-dumps"][1]
    for command, (status, stdout, stderr) in found.items():
        assert (status, stderr) == (0, ""), command
        assert stdout == expected[command][1], command
    for name in ("out.heapsnapshot", "out.collapsed"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()
    assert "ORDERS" in (tmp_path / "out.html").read_text("utf-8")


def test_the_commands_that_profile_refuse_in_one_line(platform, tmp_path):
    script(tmp_path, "print('started')")
    # From Linux, these can still reach a process that has hprof, as from a container beside it.
    others = [] if platform.name == "linux" else ["ps", "top 1", "snapshot 1", "attach 1"]
    found = results_of(platform, tmp_path, ["--help", "doctor --json", "run program.py", *others])
    status, stdout, stderr = found.pop("--help")
    assert (status, stderr) == (0, "") and "Write a dump in another" in stdout
    status, stdout, stderr = found.pop("doctor --json")
    [finding] = json.loads(stdout)
    assert (status, stderr) == (1, "") and re.fullmatch(REFUSAL, finding["detail"])
    for command, (status, stdout, stderr) in found.items():
        line = ".* only on Linux" if command in others else REFUSAL
        assert (status, stdout) == (2, "") and re.fullmatch(f"hprof: {line}\n", stderr), (command, stderr)
    assert f" on {platform.name}" in found["run program.py"][2]


def test_a_program_runs_on_after_one_line(platform, tmp_path):
    source = """
        import hprof
        with hprof.label(endpoint="/quote"):
            for name in ("start", "snapshot"):
                try:
                    getattr(hprof, name)()
                except hprof.Error as error:
                    print(error)
    """
    done = run_python(platform, tmp_path, script(tmp_path, source).name, env={"HPROF": "1"})
    assert re.fullmatch(f"hprof: {REFUSAL}; running without hprof\n", done.stderr)
    assert re.fullmatch(f"({REFUSAL}\n){{2}}", done.stdout)
