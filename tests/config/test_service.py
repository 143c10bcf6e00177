"""In a service, a mistake costs its own setting and one warning, and never the out-of-memory dump."""

import json
import sys

import pytest

from running import hprof, python, script

SERVICE = """
    import json, os, subprocess, sys, time, hprof
    profiler = hprof.current()
    if not profiler.is_child:
        subprocess.run([sys.executable, __file__], check=True)
        profiler.configure({"oom.limit": "1MiB"})
        while not any("near_limit" in name for name in os.listdir(profiler.output_dir)):
            time.sleep(0.01)
        print(json.dumps({**profiler.config, "folder": profiler.output_dir}))
"""
GOOD = "[sampling]\nstack_depth = 7\n"


def serve(folder, text, **variables):
    (folder / "my.toml").write_text(text)
    done = python(folder, SERVICE, env={"HPROF_CONFIG": "my.toml", **variables}, timeout=60)
    [warning] = (line for line in done.stderr.splitlines() if "near_limit" not in line)
    return json.loads(done.stdout), warning


@pytest.mark.parametrize(
    ("text", "variables", "cause"),
    [
        ("[prometheus]\nport = 9000\nhost = 'a'\n" + GOOD, {}, "unknown key prometheus.port"),
        (GOOD + "intervl = 1", {}, "did you mean sampling.interval"),
        (GOOD, {"HPROF_SAMPLING_INTERVL": "1"}, "did you mean HPROF_SAMPLING_INTERVAL"),
        (GOOD, {"HPROF_SAMPLING_STACK_DEPTH": "deep"}, "expected a whole number"),
        (GOOD + "[oom]\nenabled = 'perhaps'", {}, "expected true or false"),
        ("[sampling]\ninterval = 4KiB\nstack_depth = 7", {}, 'did you mean interval = "4KiB"'),
        ("[plugins]\ndisable = ['a',\n" + GOOD, {}, "not valid TOML"),
        (GOOD + "[oom\nenabled = false", {}, "not valid TOML"),
        (GOOD + "oom]\nenabled = false", {}, "not valid TOML"),
        (GOOD + "Stack-Depth = 9", {}, "is set twice"),
        ("", {"HPROF_CONFIG": "missing.toml", "HPROF_SAMPLING_STACK_DEPTH": 7}, "can't read"),
        ("output_dir = 'my.toml/dumps'\n" + GOOD, {}, "Not a directory"),
        (GOOD, {"HPROF_OUTPUT_DIR": "/proc/dumps"}, "can't write to the output folder /proc/dumps"),
        (GOOD, {"HPROF_PLUGINS_DISABLE": "nothing"}, "not installed"),
    ],
)
def test_the_rest_of_the_config_holds(tmp_path, text, variables, cause):
    config, warning = serve(tmp_path, text, **variables)
    assert cause in warning
    assert (config["sampling.stack_depth"], config["sampling.enabled"]) == (7, True)
    assert config["folder"] == str(tmp_path / "hprof-dumps")


def test_a_plugin_that_fails_to_load_costs_its_own_section(tmp_path):
    (tmp_path / "site/broken-1.dist-info").mkdir(parents=True)
    script(tmp_path, "[hprof]\nbroken = hprof_broken", "site/broken-1.dist-info/entry_points.txt")
    script(tmp_path, "import no_such_library", "site/hprof_broken.py")
    config, warning = serve(tmp_path, GOOD + "[broken]\nkey = 1", PYTHONPATH=tmp_path / "site")
    assert "no_such_library" in warning and config["sampling.stack_depth"] == 7


def test_a_temporary_folder_serves_where_the_default_is_unusable_too(tmp_path):
    (tmp_path / "hprof-dumps").touch()
    config, warning = serve(tmp_path, "output_dir = 'my.toml/dumps'", TMPDIR=tmp_path)
    assert config["folder"].startswith(f"{tmp_path}/hprof-dumps-") and config["folder"] in warning


def test_a_caller_still_hears_of_its_own_mistake(tmp_path):
    (tmp_path / "hprof.toml").write_text("prometheus.port = 9000")
    source = "import hprof; hprof.start({'oom.limt': 1})"
    assert "ConfigError: settings: unknown key oom.limt" in (
        python(tmp_path, source, env={"HPROF": "1"}, status=1).stderr
    )
    assert "unknown key prometheus.port" in python(tmp_path, source, status=1).stderr
    assert "unknown key prometheus.port" in hprof(tmp_path, "run", sys.executable, status=2).stderr
