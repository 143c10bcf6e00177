"""Finds and reads the config file, however an editor saved it."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from hprof.config import mistakes
from hprof.errors import ConfigError

NAME = "hprof.toml"
_PYPROJECT = "pyproject.toml"
_LARGEST_FILE = 4 << 20


def find_file() -> str | None:
    """The current folder's hprof.toml, else its pyproject.toml if that has a [tool.hprof] table."""
    if os.path.lexists(NAME):
        return os.path.abspath(NAME)
    try:
        text = _read_text(_PYPROJECT)
    except ConfigError:
        return None
    if "hprof" not in text:
        return None
    try:
        has_table = _own_table(_parse(_PYPROJECT, text)) is not None
    except ConfigError:
        has_table = "tool.hprof" in text  # broken, and ours to complain about
    return os.path.abspath(_PYPROJECT) if has_table else None


def read_file(path: str) -> dict[str, object]:
    """The file's settings by dotted key."""
    try:
        text = _read_text(path)
    except ConfigError as error:
        mistakes.report(str(error), "going on without it")
        return {}
    try:
        return _settings(path, _parse(path, text))
    except ConfigError as error:
        mistakes.report(str(error), "using the settings that can be read")
        return _readable_settings(path, text)


def _readable_settings(path: str, text: str) -> dict[str, object]:
    """Reads each assignment by itself, under its section's heading, so that a broken one costs no other."""
    import re

    settings: dict[str, object] = {}
    heading = ""
    # With a table of hprof's own in the file, the other tables are other programs'.
    is_shared = re.search(r"^\s*\[\s*tool\.hprof\b", text, re.MULTILINE)
    # A statement ends with its line, unless the next one goes on with a list.
    for statement in re.split(r"\n(?![ \t]*(?:\]|[\"'][^=\n]*$))", text, flags=re.MULTILINE):
        if re.match(r"\s*(\[|[\w.-]+\s*[]:]?\s*$)", statement):  # also one that has lost a bracket
            heading = statement
        elif "hprof" in heading or not is_shared:
            with contextlib.suppress(ConfigError):
                settings = _settings(path, _parse(path, f"{heading}\n{statement}")) | settings
    return settings


def _settings(path: str, document: dict[str, Any]) -> dict[str, object]:
    table = _own_table(document)
    if table is None:
        table = {} if os.path.basename(path) == _PYPROJECT else document
    elif "hprof" in document:
        table = {key: value for key, value in document.items() if key != "hprof"} | table
    return flatten(table, path)


def flatten(table: Mapping[str, object], origin: str) -> dict[str, object]:
    """Nested or dotted keys in any spelling, as dotted keys in the one that options use."""
    settings: dict[str, object] = {}
    for key, value in _leaves(table, ""):
        if key in settings:
            raise ConfigError(f"{origin}: {key} is set twice")
        settings[key] = value
    return settings


def normal_name(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _leaves(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = prefix + normal_name(str(name))
        if isinstance(value, Mapping):
            yield from _leaves(value, key + ".")
        else:
            yield key, value


def _own_table(document: dict[str, Any]) -> dict[str, object] | None:
    for parent in (document.get("tool"), document):
        if isinstance(parent, dict) and isinstance(table := parent.get("hprof"), dict):
            return table
    return None


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"can't read {path}: {error.strerror}") from None
    if len(data) > _LARGEST_FILE:
        raise ConfigError(f"{path} is too large to be a config file")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")  # what Windows editors call ANSI
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _encoding(data: bytes) -> str:
    if data.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        return "utf-32"
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    if b"\0" in data[:2]:  # no mark, but TOML starts with an ASCII character
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def _parse(path: str, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}{_syntax_hint(text, str(error))}") from None


def _syntax_hint(text: str, complaint: str) -> str:
    """Show the line that tomllib complains of, and the usual cure."""
    import re

    place = re.search(r"at line (\d+)", complaint)
    lines = text.split("\n")
    line = lines[int(place[1]) - 1 if place else -1].strip()[:120]
    if any(quote in line for quote in "“”‘’"):
        return f": {line}; use straight quotes"
    if "\xa0" in line:
        return f": {line}; it holds a no-break space"
    if bare := re.fullmatch(r"([\w.-]+)\s*=\s*([^\"'\[{#=]+?)\s*(#.*)?", line):
        return (
            f': {line}; did you mean {bare[1]} = "{bare[2]}"?'
            if "overwrite" not in complaint
            else f": {line}"
        )
    return f": {line}" if line else ""
