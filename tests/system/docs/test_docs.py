"""The manual's commands run, its config files load, its links lead somewhere, and it agrees with the code."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import hprof
import running
from hprof.hooks import specs

ROOT = Path(__file__).resolve().parents[3]
INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("contrib/*/README.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, pages=MANUAL):
    chosen = [page for page in pages if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each relative link as it is written, the file that it leads to, and its anchor if it has one."""
    for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """What GitHub makes of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    texts = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    return {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in texts}


@pages_with("sh")
def test_commands_run(page, tmp_path):
    """A Python block that begins with a file's name, as a comment, is saved for the commands to use."""
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / named[1]).write_text(block)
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


def test_every_option_hook_command_and_public_name_is_listed(tmp_path):
    options = json.loads(running.hprof(tmp_path, "config", "--json").stdout)
    commands = re.findall(r"^  ([a-z]+)  ", running.hprof(tmp_path, "--help").stdout, re.MULTILINE)
    for names, pages in (
        ([f"`{key}`" for key in options], ["configuration.md"]),
        ([f"`{name}(" for name in vars(specs) if name.startswith("hprof_")], ["hooks.md"]),
        ([f"# hprof {name}\n" for name in commands], ["commands.md"]),
        (hprof.__all__, ["python-api.md", "hooks.md", "spaces.md"]),
    ):
        text = "".join((ROOT / "docs/reference" / page).read_text() for page in pages)
        assert names
        assert [name for name in names if name not in text] == []


def test_the_index_lists_every_page_and_the_readme_leads_to_it():
    listed = {target for _, target, _ in links(INDEX)}
    assert [page for page in MANUAL if page not in {INDEX, *listed}] == []
    assert INDEX in {target for _, target, _ in links(ROOT / "README.md")}


def test_links_lead_somewhere():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert found
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page, link, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
