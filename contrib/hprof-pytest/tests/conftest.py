import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest


class Run:
    """A real pytest process, with no other plugin than those that it is given."""

    def __init__(self, folder, *arguments, **environment):
        plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        command = [sys.executable, "-m", "pytest", "-p", "hprof_pytest", "--junitxml=out.xml", *arguments]
        command.append("--show-capture=no")
        (folder / "out.xml").unlink(missing_ok=True)
        done = subprocess.run(
            command, cwd=folder, env=os.environ | plain | environment, capture_output=True, text=True
        )
        self.status, self.output = done.returncode, done.stdout + done.stderr
        cases = ElementTree.parse(folder / "out.xml").iter("testcase") if self.status < 2 else ()
        self.failures = {
            case.get("name"): fault.text
            for case in cases
            for fault in case
            if fault.tag in ("failure", "error")
        }

    def ranking(self, title):
        """Each row's name, in order, to its text."""
        block = self.output.partition(f"\n{title}\n")[2].partition("\n\n")[0]
        rows = re.findall(r"^( {0,10}[\d.]+ \w+  (.*)(?:\n {12}.*)*)", block, re.MULTILINE)
        return {name.rpartition("::")[2]: text for text, name in rows}


@pytest.fixture(scope="session")
def run():
    return Run
