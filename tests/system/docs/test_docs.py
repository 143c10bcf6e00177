"""The manual's commands run, its config files load, and it agrees with the code."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import running
from hprof.hooks import specs

ROOT = Path(__file__).parents[3]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("contrib/*/README.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, pages=MANUAL):
    chosen = [page for page in pages if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("sh")
def test_commands_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    installed = tmp_path / "installed"  # so that a page's `pip install` stays with that page
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_TARGET": installed,
        "PIP_NO_DEPS": "1",
        "PYTHONPATH": installed,
    }
    done = running.run(["bash", "-exc", "".join(blocks(page, "sh"))], tmp_path, env=variables)
    assert "Traceback" not in done.stderr


def test_the_readme_installs_and_names_a_leak_in_a_fresh_copy(tmp_path):
    shutil.copytree(ROOT, tmp_path / "hprof", ignore=shutil.ignore_patterns(".*", "build", "*.so"))
    command = blocks(ROOT / "README.md", "sh")[0]
    done = running.run(["bash", "-ec", command], tmp_path / "hprof", timeout=280)
    [shown] = re.findall(r"kept by +(.*)", blocks(ROOT / "README.md", "text")[0])
    assert shown in done.stderr


@pages_with("toml")
def test_config_files_load(page, tmp_path):
    for block in blocks(page, "toml"):
        if "[project" not in block:
            (tmp_path / "hprof.toml").write_text(block)
            assert "hprof.toml" in running.hprof(tmp_path, "config").stdout


def test_the_plugin_tutorial_shows_the_sample_as_it_is():
    sample = "".join(path.read_text() for path in (ROOT / "examples/hprof-bigalloc").glob("*.*"))
    shown = [
        block
        for language in ("python", "toml")
        for block in blocks(ROOT / "docs/how-to/write-a-plugin.md", language)
    ]
    assert shown
    assert [block for block in shown if block not in sample] == []


def test_every_option_hook_and_page_is_listed(tmp_path):
    options = json.loads(running.hprof(tmp_path, "config", "--json").stdout)
    for names, page in (
        ([f"`{key}`" for key in options], "docs/reference/configuration.md"),
        ([f"`{name}(" for name in vars(specs) if name.startswith("hprof_")], "docs/reference/hooks.md"),
        ([str(page.relative_to(ROOT)) for page in MANUAL], "README.md"),
    ):
        assert [name for name in names if name not in (ROOT / page).read_text()] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not (page.parent / link).exists()] == []
