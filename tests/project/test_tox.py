import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_suite_has_a_tox_environment():
    sections = re.findall(
        r"^\[testenv:([\w-]*)(?:\{(.*)\})?\w*\]", (ROOT / "tox.ini").read_text(), re.MULTILINE
    )
    environments = {prefix + name for prefix, names in sections for name in names.split(",")}
    environments |= {re.sub(r"3\d\d$", "", name) for name in environments}  # a suite run on several Pythons
    files = [*ROOT.glob("tests/system/*/test_*.py"), *ROOT.glob("contrib/*/pyproject.toml")]
    assert files
    assert {file.parent.name for file in files} - environments == set()


def test_ci_calls_the_test_command_of_the_readme():
    [command] = [line for line in (ROOT / "README.md").read_text().splitlines() if "tox -e py" in line]
    script = (ROOT / ".ci/run").read_text()
    assert [step for step in command.split(" && ") if step not in script] == []
