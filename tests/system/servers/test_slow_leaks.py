"""One endpoint of five leaks 4 KiB a request, beside 200 MiB of data and a cache that fills.

The application is installed with pip and does not know of hprof. Only `leaks.window` is shortened, and
the load is paced by it.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from running import hprof, report, wait_until
from serving import ROUND, celery_service, pip_install, web_service

PROGRAMS = Path(__file__).parent / "programs"
MIB = 1 << 20
LATEST_WARNING_BYTES = 15 * MIB
ROUNDS = LATEST_WARNING_BYTES // (ROUND["quote"] * 4096)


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
        1,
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
