"""Which code is the user's own, whose line a report shows."""

import re

import pytest

import hprof
import running
from hprof.analysis.allocations.user_code import UserCode
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame
from hprof.engine.process.application.arguments import told_modules
from hprof.engine.process.application.scripts import target_of

SITE, IMPORTER = "/opt/e/lib/python3.12/site-packages", "<frozen importlib._bootstrap>"


def user_code(program, **facts):
    return UserCode(Contents("", True, {"process": {"program": program, **facts}}, {}))


@pytest.mark.parametrize(
    ("file", "is_own"),
    [("numpy/core/numeric.py", False), ("six.py", False), ("app.py", True), ("shop/numpy/a.py", True)],
)
def test_packages_installed_beside_the_program_are_libraries(tmp_path, file, is_own):
    for name in ("numpy-1.26.0.dist-info", "six-1.17.0.dist-info", "shop.egg-info"):
        (tmp_path / name).mkdir()
    assert user_code("app.py").is_user_file(str(tmp_path / file)) == is_own


def test_code_on_the_command_line_is_the_users():
    assert user_code("python -c").is_user_file("<string>")
    assert not user_code("app.py").is_user_file("<string>")


def test_packages_installed_beside_the_program_are_known_where_their_folder_is_not():
    code = user_code("app.py", application={"targets": {"/var/task": ["numpy"]}})
    assert [code.is_user_file(f"/var/task/{file}") for file in ("numpy/a.py", "app.py")] == [False, True]


def stack(*files):
    """Outermost first. A file with no leading slash or bracket is installed."""
    paths = (file if file[0] in "/<" else f"{SITE}/{file}" for file in reversed(files))
    return tuple(Frame("work", path, 1) for path in paths)


def own(program, *stacks, **facts):
    process = {"program": program, "library_paths": ["/usr/lib/python3.12", SITE], **facts}
    code = UserCode(Contents("", True, {"process": process}, {}), [(each, 100) for each in stacks])
    return {frame.file.removeprefix(f"{SITE}/") for each in stacks for frame in each if code.is_user(frame)}


@pytest.mark.parametrize(
    ("program", "files", "users"),
    [
        ("shop", ["/opt/e/bin/shop", "shop/cli.py", "lib/a.py"], ["shop/cli.py"]),
        ("shop.cli", ["<frozen runpy>", "shop/cli.py", "lib/a.py"], ["shop/cli.py"]),
        (
            "celery",
            ["/opt/e/bin/celery", "celery/a.py", "billiard/a.py", "shop/t.py", "lib/a.py"],
            ["shop/t.py"],
        ),
        ("celery", ["/opt/e/bin/celery", "celery/a.py", IMPORTER, "redis/a.py"], []),
        ("gunicorn", ["/opt/e/bin/gunicorn", "gunicorn/a.py", "/srv/v.py", "psycopg/a.py"], ["/srv/v.py"]),
        ("flask", ["/opt/e/bin/flask", "flask/a.py", "hprof_frameworks/a.py", "shop/v.py"], ["shop/v.py"]),
        ("runner", ["/opt/e/bin/runner", "runner/a.py", "/srv/job.py", "runner/b.py"], ["/srv/job.py"]),
        ("job.py", ["/srv/job.py", "pandas/a.py"], ["/srv/job.py"]),
        ("worker", ["/srv/bin/worker", "pandas/a.py"], ["/srv/bin/worker"]),
    ],
)
def test_a_released_dump_tells_the_application_by_its_stacks(program, files, users):
    assert own(program, stack(*files)) == set(users)


def test_a_driver_that_nothing_requires_is_not_the_application_of_a_project():
    request = stack("gunicorn/a.py", "django/a.py", "/srv/views.py", "django/db.py", "psycopg/a.py")
    housekeeping = stack("gunicorn/a.py", "django/db.py", "psycopg/a.py")
    found = own("gunicorn", request, housekeeping, housekeeping, application={"unrequired": [["psycopg"]]})
    assert found == {"/srv/views.py"}


def test_named_packages_leave_out_the_rest_of_a_project_but_its_script():
    files = (
        "/srv/shop/run.py",
        "/srv/shop/src/shop/a.py",
        "/srv/shop/third/b.py",
        "acme/own/c.py",
        "acme/d.py",
    )
    assert own("run.py", stack(*files), my_code=["shop", "acme.own"]) == {*files[:2], "acme/own/c.py"}
    assert own("run.py", stack(*files), my_code=["absent"]) == set(files[:3])


@pytest.mark.parametrize(
    ("words", "modules"),
    [
        ("-A shop worker --pool gevent -Q requests --broker redis://host", ["shop"]),
        ("-Ashop.tasks worker", ["shop.tasks"]),
        ("--app=shop:create() run", ["shop"]),
        ("--preload shop.wsgi -k aiohttp.GunicornWebWorker --bind localhost:80", ["shop.wsgi"]),
        ("--loop fast.loop:new --log-level info shop.web:app", ["shop.web"]),
        ("--mount /a=shop.web:app --logto redis.log", ["shop.web"]),
        ("runserver --settings shop.settings", ["shop.settings"]),
    ],
)
def test_the_modules_that_a_server_is_told_to_load(words, modules):
    assert list(told_modules(words.split(), "a server")) == modules


def test_a_marker_of_pytest_is_no_module():
    assert list(told_modules(["-m", "pandas", "-p", "xdist.plugin", "--pyargs", "shop"], "pytest")) == [
        "shop"
    ]


def test_a_tool_that_is_run_as_a_module_is_not_being_imported():
    frames = (*stack("mypy/build.py"), Frame("<module>", f"{SITE}/mypy/__main__.py", 9))
    frames += stack("<frozen runpy>")
    contents = Contents("", True, {"process": {"program": "mypy", "application": {}}}, {})
    assert UserCode(contents, [(frames, 1 << 30)]).location(frames) == frames[0]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("import re\nfrom a.b import App\nif __name__ == '__main__':\n    sys.exit(App.go())", "a.b.App.go"),
        ("import asyncio, shop.cli as c\nasyncio.run(c.main(3))", "shop.cli.main"),
        ("import pandas\npandas.read_csv('a')", None),
        ("from matplotlib import pyplot\npyplot.plot([1])\npyplot.show()", None),
        ("import shop\nfor _ in range(9):\n    shop.main()", None),
    ],
)
def test_a_script_that_only_hands_over(text, target):
    assert target_of(text) == target


def test_a_library_that_takes_much_while_imported_has_its_own_line_and_is_still_a_library(tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    (site / "tables.py").write_text("import json\nROWS = [bytes(10_000) for _ in range(3000)]")
    source = "import hprof\nimport tables\nhprof.snapshot('heap.hpdump')"
    running.python(tmp_path, source, env={"HPROF": "1", "PYTHONPATH": site})
    location = hprof.load(tmp_path / "heap.hpdump").report()["sites"][0]["location"]
    assert (location["file"], location["line"], location["user"]) == (str(site / "tables.py"), 2, False)


def test_a_shared_helper_is_shown_with_the_nearest_caller_that_tells_the_cases_apart(tmp_path):
    source = """
        import hprof
        def allocate():
            return bytes(50_000)
        def parse():
            return allocate()
        def audit():
            PENDING.append(parse())
        def render():
            parse()
        def handle():
            audit()
            render()
            ALONE.append(bytes(30_000))
        PENDING, ALONE = [], []
        for _ in range(500):
            handle()
        hprof.snapshot("heap.hpdump")
    """
    running.python(tmp_path, source, env={"HPROF": "1"})
    for command, *more in (["report"], ["why", "bytes"]):
        text = running.hprof(tmp_path, command, "heap.hpdump", *more).stdout
        assert re.findall(r"called from (\S+ in \w+)", text) == ["program.py:8 in audit"]
    running.hprof(tmp_path, "report", "heap.hpdump", "--html", "page.html")
    assert "called from " in (tmp_path / "page.html").read_text()
