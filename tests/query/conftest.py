"""One real dump for all the tests here: that of the manual's program."""

import re
from pathlib import Path

import pytest

import hprof
import running

MANUAL = (Path(__file__).parents[2] / "docs/how-to/query-a-dump.md").read_text()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/hprof/index"


@pytest.fixture(scope="session")
def recipes():
    return dict(re.findall(r"^### ([^\n]*).*?```sql\n(.*?)```", MANUAL, re.MULTILINE | re.DOTALL))


@pytest.fixture(scope="session")
def shop_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    running.script(folder, re.search("```python\n(.*?)```", MANUAL, re.DOTALL)[1], "shop.py")
    running.run([running.HPROF[0], "shop.py"], folder, env={"HPROF": 1, "HPROF_SAMPLING_INTERVAL": "8KiB"})
    return folder / "shop.hpdump"


@pytest.fixture(scope="session")
def shop(shop_file):
    return hprof.load(shop_file)
