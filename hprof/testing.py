"""The `hprof_tester` fixture for plugin authors. Load it with `pytest_plugins = ["hprof.testing"]`."""

import subprocess
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest

from hprof.config.sources import Sources
from hprof.engine.lifecycle import Engine
from hprof.engine.profiler import Profiler, current, start_engine
from hprof.errors import Error

__all__ = ["Tester", "hprof_tester"]


class Tester:
    """Profiles the test's own process or a program, with no config file and with files in `output_dir`.

    hprof keeps a plugin's exception from the program. Here a plugin that is set aside fails the test.
    """

    __test__ = False

    def __init__(self, folder: Path) -> None:
        self.output_dir = folder / "hprof-dumps"
        self._folder = folder
        self._engines: list[Engine] = []

    def start(self, plugin: object = None, settings: Mapping[str, object] | None = None) -> Profiler:
        """Profile this process until the test ends, with the installed plugins and `plugin`.

        `settings` may hold that plugin's options. Call `flush()` on the result to deliver pending events.
        """
        if current():
            raise Error("hprof runs in this process already; use hprof_tester.run(), or stop it first")
        plain = Sources(settings={"output_dir": str(self.output_dir)}, search=False)
        chosen = plain.with_settings(settings or {})
        engine = Engine(chosen if plugin is None else plain)
        profiler = start_engine(engine)
        self._engines.append(engine)
        if plugin is not None:
            engine.sources = chosen  # add_plugin reads these once the plugin has declared its options
            profiler.add_plugin(plugin)
        return profiler

    def run(
        self, source: str, settings: Mapping[str, object] | None = None, timeout: float = 120
    ) -> subprocess.CompletedProcess[str]:
        """Run Python source under `hprof run`, with the installed plugins, and return how it ended."""
        script = self._folder / "program.py"
        script.write_text(textwrap.dedent(source), encoding="utf-8")
        command = [sys.executable, "-m", "hprof", "run", "-o", str(self.output_dir)]
        for key, value in Sources(settings=settings, search=False).settings.items():
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            command += ["--set", f"{key}={text}"]
        done = subprocess.run(
            [*command, script.name], cwd=self._folder, capture_output=True, text=True, timeout=timeout
        )
        _fail_on([line for line in done.stderr.splitlines() if line.startswith("hprof: plugin ")])
        return done

    def _finish(self) -> None:
        for engine in self._engines:
            engine.stop()
        plugins = [plugin for engine in self._engines for plugin in engine.plugins.states()]
        _fail_on(
            [f"plugin {plugin.name} is set aside: it {plugin.error}" for plugin in plugins if plugin.error]
        )


def _fail_on(notices: list[str]) -> None:
    if faults := [notice for notice in notices if " is set aside" in notice]:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture
def hprof_tester(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tester]:
    """Starts hprof with a plugin, in this process or in a program, and stops it after the test."""
    tester = Tester(tmp_path_factory.mktemp("hprof"))
    yield tester
    tester._finish()
