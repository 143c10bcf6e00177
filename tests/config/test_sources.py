import json
import os
import re

import pytest

from hprof import ConfigError, Option, cli
from hprof.config.resolve import Layers
from hprof.config.sources import Sources
from hprof.config.starter import starter_file
from running import hprof, script

OPTIONS = [
    Option("output_dir", "text", "hprof-dumps"),
    Option("sampling.enabled", "bool", True),
    Option("sampling.interval", "size", "512KiB"),
    Option("sampling.stack_depth", "int", 128),
]
TEXT = '# café\n[sampling]\ninterval = "1MiB"\nstack-depth = 9\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if "HPROF" in name]:
        monkeypatch.delenv(name)


def resolve(sources=None, absent=()):
    return Layers(sources or Sources()).resolve(OPTIONS, absent)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    (tmp_path / "hprof.toml").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    config = resolve()
    assert (config["sampling.interval"], config["sampling.stack_depth"]) == (1 << 20, 9)


def test_each_layer_overrides_the_one_before(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "x"\n[tool.hprof]\noutput-dir = "file"\nsampling = {interval = 1, stack_depth = 1}'
    )
    monkeypatch.setenv("HPROF_SAMPLING_INTERVAL", "2")
    monkeypatch.setenv("HPROF_SAMPLING_STACK_DEPTH", "2")
    config = resolve(Sources.from_command_line(None, ["sampling.stack-depth=3"], {"output_dir": "weak"}))
    assert {key: (value, config.origin(key)) for key, value in config.items()} == {
        "sampling.enabled": (True, "default"),
        "output_dir": ("file", str(tmp_path / "pyproject.toml")),
        "sampling.interval": (2, "HPROF_SAMPLING_INTERVAL"),
        "sampling.stack_depth": (3, "--set"),
    }


@pytest.mark.parametrize("text", ['[project]\ndependencies = ["hprof"]', "not toml, though it says hprof"])
def test_a_pyproject_without_our_table_is_left_alone(tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    assert Sources().file is None


def test_a_child_gets_the_same_sources_in_another_folder(tmp_path, monkeypatch):
    passed = Sources(settings={"sampling": {"stack_depth": 5}, "output_dir": tmp_path}).to_environment()
    (tmp_path / "hprof.toml").write_text(TEXT)
    for name, value in passed.items():
        monkeypatch.setenv(name, value)
    config = resolve(Sources.from_environment())
    assert list(config.values()) == [str(tmp_path), True, 512 << 10, 5]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[sampling]\nintervall = 1", "unknown key sampling.intervall; did you mean sampling.interval?"),
        ("[samplign]\ninterval = 1", "did you mean sampling.interval?"),
        ("stack_depth = 1", "did you mean sampling.stack_depth?"),
        ('[sampling]\noutput_dir = "x"', "did you mean output_dir?"),
        ("sampling = false", "did you mean sampling.enabled?"),
        ('sampling.interval = "lots"', "sampling.interval = 'lots': expected a size"),
        ("[sampling]\ninterval = 512k", 'did you mean interval = "512k"?'),
        ("output_dir = “x”", "straight quotes"),
        ("[sampling]\nstack_depth = 1\nstack-depth = 2", "sampling.stack_depth is set twice"),
        ("\0\1\2\xff", "not valid TOML"),
    ],
)
def test_errors_name_the_file_the_key_and_the_cure(tmp_path, text, complaint):
    (tmp_path / "hprof.toml").write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match=f"hprof.toml.*{re.escape(complaint)}"):
        resolve()


def test_misspelt_variables_are_errors_and_foreign_ones_are_not(monkeypatch):
    monkeypatch.setenv("HPROF_SERVICE_HOST", "127.0.0.1")
    assert resolve()["sampling.enabled"] is True
    monkeypatch.setenv("HPROF_SAMPLING_INTERVALL", "1")
    with pytest.raises(ConfigError, match="did you mean HPROF_SAMPLING_INTERVAL"):
        resolve()


def test_keys_of_a_disabled_plugin_are_allowed():
    assert "oom.limit" not in resolve(Sources(settings={"oom.limit": 1}), absent={"oom"})


def test_the_command_prints_values_with_their_origin(tmp_path):
    (tmp_path / "hprof.toml").write_text('disk_budget = "1024 MB"')
    lines = hprof(tmp_path, "config", "--set", "dump.sync=on").stdout
    assert re.search(r'^disk_budget = "1GiB" +# .*hprof.toml$', lines, re.MULTILINE)
    assert re.search(r"^dump.sync = true +# --set$", lines, re.MULTILINE)
    assert hprof(tmp_path, "config", "-c", "gone.toml", status=2).stderr.count("\n") == 1


def test_the_starter_file_holds_every_default_and_overwrites_nothing(tmp_path):
    defaults = json.loads(hprof(tmp_path, "config", "--json").stdout)
    hprof(tmp_path, "config", "--init")
    file = tmp_path / "hprof.toml"
    file.write_text(re.sub(r"(?m)^# (?=\w+ = )", "", file.read_text()))
    expected = {key: {"value": entry["value"], "origin": str(file)} for key, entry in defaults.items()}
    assert json.loads(hprof(tmp_path, "config", "--json").stdout) == expected
    assert "exists already" in hprof(tmp_path, "config", "--init", status=2).stderr


def test_the_starter_file_reads_back_options_that_are_not_set(tmp_path):
    kinds = ("text", "bool", "int", "float", "size", "duration", "fraction", "list")
    options = [Option(f"plugin.a_{kind}", kind, None) for kind in kinds]
    (tmp_path / "hprof.toml").write_text(re.sub(r"(?m)^# (?=\w+ = )", "", starter_file(options)))
    config = Layers(Sources()).resolve(options)
    assert dict(config) == dict.fromkeys(option.key for option in options)
    assert "default" not in map(config.origin, config)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$STATE/x", "/var/state/x"),
        ("${STATE}x/y", "/var/statex/y"),
        ("/mnt/share$name/$", "/mnt/share$name/$"),
        ("$real folder/x", "$real folder/x"),
    ],
)
def test_variables_in_the_output_folder_are_expanded_from_every_source(tmp_path, monkeypatch, text, value):
    (tmp_path / "$real folder").mkdir()
    (tmp_path / "a.toml").write_text(f'output_dir = "{text}"')
    monkeypatch.setenv("STATE", "/var/state")
    for sources in (Sources("a.toml"), Sources.from_command_line(None, [f"output_dir={text}"])):
        assert resolve(sources)["output_dir"] == value
    monkeypatch.setenv("HPROF_OUTPUT_DIR", text)
    assert resolve()["output_dir"] == value


@pytest.mark.parametrize("text", ["$NOT_SET/x", "/var/$NOT_SET", "dumps-${NOT_SET}"])
def test_no_folder_is_named_after_a_variable_that_is_not_set(text):
    with pytest.raises(ConfigError, match="the variable NOT_SET is not set"):
        resolve(Sources(settings={"output_dir": text}))


def test_a_plugins_text_keeps_its_dollar_signs():
    layers = Layers(Sources(settings={"mail.subject": "${pid} in $HOME"}))
    assert layers.resolve([Option("mail.subject", "text", "")], ())["mail.subject"] == "${pid} in $HOME"


def test_dumps_go_to_the_expanded_folder(tmp_path):
    (tmp_path / "hprof.toml").write_text('output_dir = "$HOME/x"')
    hprof(tmp_path, "run", script(tmp_path, ""), env={"HOME": tmp_path / "home"})
    assert list(tmp_path.glob("home/x/*.hpdump")) and not (tmp_path / "$HOME").exists()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run --set oom.limit 1GiB app.py", "--set oom.limit: expected KEY=VALUE"),
        ("run --set oom.limit = 1GiB app.py", "--set oom.limit: expected KEY=VALUE"),
        ("run --set oom.limit= 1GiB app.py", "--set: oom.limit = '': expected a size"),
        ("run --set disk_budget=1 GiB app.py", "if it is part of --set disk_budget=1,"),
        ("config --set oom.limit 1GiB", "--set oom.limit: expected KEY=VALUE"),
        ("attach --set oom.limit 1GiB 0", "--set oom.limit: expected KEY=VALUE"),
        ("snapshot --set dump.private false 0", "--set dump.private: expected KEY=VALUE"),
    ],
)
def test_a_space_in_an_assignment_is_named_as_the_mistake(capfd, words, complaint):
    assert cli.main(words.split()) == 2
    assert complaint in capfd.readouterr().err
