import shutil
from pathlib import Path

import pytest

from running import hprof


@pytest.mark.parametrize("command", ["run", "report"])
def test_unbuilt_sources_that_hide_the_package_are_named(command, tmp_path):
    sources = Path(__file__).parents[2] / "hprof"
    shutil.copytree(sources, tmp_path / "hprof", ignore=shutil.ignore_patterns("*.so", "core", "vendor"))
    [line] = hprof(tmp_path, command, "anything", status=2).stderr.splitlines()
    assert "unbuilt sources" in line
