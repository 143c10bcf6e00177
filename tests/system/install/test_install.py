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
OLD = ["numpy==1.24.4", "pandas==1.5.3", "click==8.0.4", "rich==12.6.0"]
OLD += ["pluggy==1.2.0", "msgpack==1.0.5", "watchdog==2.3.1"]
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
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    plugins = [*declared["hprof"], *declared["hprof.analysis"]]
    assert listing.stderr == "" and listing.stdout.count("active") == len(plugins)


def test_the_wheel_has_every_module_and_no_c_source(repository, wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    modules = {str(path.relative_to(repository)) for path in repository.glob("hprof/**/*.py")}
    modules |= {str(path.relative_to(repository / "plugins")) for path in repository.glob("plugins/**/*.py")}
    assert modules | {"hprof_autostart.pth", "hprof/py.typed"} <= names
    assert not [name for name in names if name.endswith((".c", ".h")) or name.startswith("tests/")]


def test_it_upgrades_nothing_in_an_old_environment(wheel, tmp_path):
    """With pip, which is what most people install with."""
    python = environment_with(tmp_path / "old", "pip", *OLD)
    before = set(run([python, "-m", "pip", "freeze"], tmp_path).stdout.splitlines())
    run([python, "-m", "pip", "install", wheel], tmp_path)
    assert set(OLD) <= before <= set(run([python, "-m", "pip", "freeze"], tmp_path).stdout.splitlines())
    script(tmp_path, "    import pandas" + LEAK)
    assert "CACHE" in run([python, "-m", "hprof", "run", "program.py"], tmp_path).stderr


def environment_with(folder, *packages, python=sys.executable):
    run([*UV, "venv", "--python", python, folder], folder.parent)
    if packages:
        run([*UV, "pip", "install", "--python", folder / "bin/python", *packages], folder.parent)
    return folder / "bin/python"


def activated(python):
    return {"VIRTUAL_ENV": python.parents[1], "PATH": f"{python.parent}:/usr/bin:/bin"}


@pytest.fixture(scope="module")
def tool(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tool")
    places = {"UV_TOOL_DIR": folder / "tools", "UV_TOOL_BIN_DIR": folder / "bin"}
    run([*UV, "tool", "install", "--python", sys.executable, wheel], folder, env=places)
    return folder / "bin/hprof"


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    """An environment without hprof, that has a package, a sitecustomize and a command of its own."""
    python = environment_with(tmp_path_factory.mktemp("application") / "venv")
    [packages] = python.parents[1].glob("lib/*/site-packages")
    script(packages, "", "shop.py")
    script(packages, "IS_THE_SHOPS = True", "sitecustomize.py")
    script(
        python.parent, f"#!{python}\nimport runpy; runpy.run_path('program.py', run_name='__main__')", "serve"
    )
    (python.parent / "serve").chmod(0o755)
    return python


GUEST = """
    import importlib.util, subprocess, sys, shop, hprof
    assert sys.modules["sitecustomize"].IS_THE_SHOPS and hprof.current().running
    assert not [entry for entry in sys.path if "tools" in entry]
    assert not [name for name in ("msgpack", "pluggy", "numpy", "click") if importlib.util.find_spec(name)]
    if hprof.current().is_child:
        print("child", hprof.snapshot("child.heapsnapshot", format="heapsnapshot").status)
        sys.exit()
    subprocess.run([sys.executable, "program.py"], check=True)
"""


@pytest.mark.parametrize(
    "words", [["program.py"], ["-m", "program"], ["python", "program.py"], ["serve"], ["sh", "-c", "serve"]]
)
def test_a_tool_profiles_the_active_environment_and_its_children(tool, application, words, tmp_path):
    script(tmp_path, GUEST + LEAK + "    sys.modules['shop'].CACHE = CACHE")
    (tmp_path / "hprof.toml").write_text("sampling.interval = '64KiB'")
    done = run([tool, "run", *words], tmp_path, env=activated(application))
    assert done.stdout == "child complete\n" and "CACHE" in done.stderr


def test_an_environment_counts_as_a_tools_while_it_holds_only_hprof(wheel, application, tmp_path):
    python = environment_with(tmp_path / "plain", wheel)
    script(tmp_path, "import sys; print(sys.executable)")

    def chosen(*hprof, **variables):
        command = [*hprof, "run", "--set", "dump.at_exit=false", "program.py"]
        return run(command, tmp_path, env=activated(application) | variables).stdout.strip()

    assert chosen(python.parent / "hprof") == str(application)
    assert chosen(python, "-m", "hprof") == str(python)
    (tmp_path / "python").symlink_to(application.resolve())  # as the system's, in no environment
    assert chosen(python.parent / "hprof", VIRTUAL_ENV="", PATH=tmp_path) == str(python)
    run([*UV, "pip", "install", "--python", python, "six"], tmp_path)
    assert chosen(python.parent / "hprof") == str(python)


def test_what_cannot_be_profiled_is_refused_before_it_starts(tool, application, tmp_path):
    other = environment_with(tmp_path / "other", python="3.14")
    script(tmp_path, "print('started')")
    for python, words, cause in [
        (other, ["program.py"], "it is Python 3.14, and this hprof was installed for 3.11; install hprof"),
        (other, ["python", "program.py"], "give uv tool or pipx `--python 3.14`"),
        (application, ["python", "-X", "dev", "-uI", "program.py"], "its flag -I keeps out"),
        (application, ["python", "-S", "program.py"], "its flag -S skips"),
    ]:
        done = run([tool, "run", *words], tmp_path, env=activated(python), status=2)
        assert cause in done.stderr and done.stdout == ""
    done = run([tool, "run", "sh", "-c", "python program.py 2>&1"], tmp_path, env=activated(other))
    assert done.stdout.endswith("install hprof for that one too\nstarted\n")
