"""One endpoint of five leaks 4 KiB a request, beside 200 MiB of data and a cache that fills.

The application is installed with pip and does not know of hprof. Only `leaks.window` is shortened, and
the load is paced by it. Chance may leave one worker too few samples, so the first warning of several counts.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from running import hprof, report, wait_until
from serving.installing import pip_install
from serving.load import ROUND
from serving.servers import celery_service, web_service

PROGRAMS = Path(__file__).parent / "programs"
PAGE = Path(__file__).parents[3] / "docs/how-to/fix-a-leak-in-a-service.md"
MIB = 1 << 20
LATEST_WARNING_BYTES = 15 * MIB
ROUNDS = LATEST_WARNING_BYTES // (ROUND["quote"] * 4096)

pytestmark = pytest.mark.timeout(1800)  # a slow machine gets longer windows


class Case(NamedTuple):
    command: str
    workers: int
    owner: str
    label: tuple[str, str]
    storing_line: str
    fix: tuple[str, str, str]  # a file, and what is replaced in it by what
    cache: str = "cached_page"


CASES = {
    "django": Case(
        "gunicorn --workers {workers} --bind fd://{fd} --timeout 0 shop.storefront.wsgi",
        3,
        "PENDING",
        ("endpoint", "POST /quote/<int:customer>"),
        'PENDING[order["id"]] = order',
        ("storefront/views.py", "    price = catalogue.total(order)\n", "\\g<0>    audit.forget(order)\n"),
    ),
    "flask": Case(
        "gunicorn --workers {workers} --threads 2 --bind fd://{fd} --timeout 0 shop.backoffice:create_app()",
        2,
        "entries",
        ("endpoint", "POST /quote/<int:customer>"),
        "self.entries.append(order)",
        ("backoffice.py", "        self.entries.append(order)\n", "\\g<0>        del self.entries[:-300]\n"),
        cache="_pages",
    ),
    "fastapi": Case(
        "uvicorn --workers {workers} --fd {fd} --no-access-log --timeout-worker-healthcheck 120 shop.api:app",
        2,
        "deque",
        ("endpoint", "POST /quote/{customer}"),
        "request.app.state.outbox.append(order)",
        ("api.py", "deque()", "deque(maxlen=300)"),
    ),
    "celery": Case(
        "celery --app shop.tasks --broker {broker} worker --concurrency {workers} --without-mingle",
        2,
        "terms_for",
        ("task", "shop.tasks.quote"),
        'terms = terms_for(order["id"], order["note"])',
        ("tasks.py", "@functools.cache", "@functools.lru_cache(maxsize=300)"),
    ),
}


def serve(folder, name, workers, is_fixed=False):
    case = CASES[name]
    files = {str(path.relative_to(PROGRAMS)): path.read_text() for path in PROGRAMS.glob("shop/**/*.py")}
    if is_fixed:
        file, old, new = case.fix
        files[f"shop/{file}"], count = re.subn(re.escape(old), new, files[f"shop/{file}"])
        assert count == 1
    start = celery_service if name == "celery" else web_service
    return start(folder, case.command, pip_install(folder, files), workers)


def assert_names_the_leak(found, case, pid):
    among = f", one of {case.workers} workers" * (case.workers > 1)
    assert f"(pid {pid}{among}) is leaking " in found["verdict"]
    assert "will reach its 512 MiB limit in about" in found["verdict"]
    leak, *rest = (each for each in found["suspects"] if each["pid"] == pid)
    assert leak is found["suspects"][0] and leak["growth"]["growing"]
    assert case.owner in " ".join(leak["path"][: leak["holder_step"] + 1])
    assert leak["retained_bytes"] / leak["length"] == pytest.approx(4096, rel=0.1)
    assert (leak["labels"][0]["key"], leak["labels"][0]["value"]) == case.label
    assert leak["stored_at"]["source"] == case.storing_line
    assert not [each["path"] for each in rest if each["growth"] and each["growth"]["growing"]]
    return leak


@pytest.mark.parametrize("name", CASES)
def test_the_warning_comes_early_and_its_report_leads_to_the_fix(tmp_path, name, record_property):
    case = CASES[name]
    with serve(tmp_path, name, case.workers) as service:
        service.warm_up(case.workers + (name == "celery"))
        assert any(service.warnings() for _ in service.rounds(ROUNDS)), "no warning came in time"
        warning = service.warnings()[0]
        pid, path = re.search(r"\(pid (\d+)\) is leaking .* hprof report (\S+)$", warning).groups()
        wait_until(lambda: (tmp_path / path).exists(), "the dump")
        of_folder = report(tmp_path, "dumps")

    assert f" during {case.label[1]}" in warning
    leak = assert_names_the_leak(report(tmp_path, path), case, int(pid))
    record_property("leaked_bytes", leak["retained_bytes"])
    assert leak["retained_bytes"] < LATEST_WARNING_BYTES
    assert_names_the_leak(of_folder, case, of_folder["process"]["pid"])
    words = hprof(tmp_path, "report", path).stdout
    steady = words.partition("Not growing:")[2].partition("\n\n")[0]
    assert "ITEMS" in steady and case.cache in steady
    if name == "django":  # the manual follows this one
        shown = re.findall(r"^ +((?:kept by|stored by|called from) .*)", PAGE.read_text(), re.MULTILINE)
        assert shown and [row for row in shown if row not in words] == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * (name != "flask")) for name in CASES]
)
def test_the_fixed_twin_is_left_in_peace_for_five_times_as_long(tmp_path, name):
    workers = 1 if name == "flask" else 2
    with serve(tmp_path, name, workers, is_fixed=True) as service:
        service.warm_up(workers + (name == "celery"))
        assert not any(service.warnings() for _ in service.rounds(5 * ROUNDS))
        hprof(tmp_path, "snapshot", max(service.worker_pids()))
        found = report(tmp_path, "dumps")
    assert "leaking" not in found["verdict"]
    assert not [each["path"] for each in found["suspects"] if each["growth"] and each["growth"]["growing"]]
