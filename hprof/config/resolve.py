"""Turns options and sources into checked values."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from hprof.config import mistakes
from hprof.config.core import OUTPUT_DIR
from hprof.config.file import read_file
from hprof.config.option import Option, default_of, parse
from hprof.config.sources import Sources, unquoted
from hprof.config.values import suggestion

_PREFIX = "HPROF_"


class Config(Mapping[str, Any]):
    """The effective value of every option, by dotted key. It never changes: a reload makes a new one."""

    def __init__(self, values: dict[str, Any], origins: dict[str, str]) -> None:
        self._values = values
        self._origins = origins

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Config({self._values})"

    def origin(self, key: str) -> str:
        """The file, variable or flag that set `key`, or "default"."""
        return self._origins.get(key, "default")


def changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(key for key in new if key not in old or old[key] != new[key])


class Layers:
    """The sources as they stand at one moment, so that a file being edited is read only once."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._file = read_file(sources.file) if sources.file else {}
        self._variables = {
            name: unquoted(value)
            for name, value in os.environ.items()
            if name.startswith(_PREFIX) and name != "HPROF_CONFIG" and value.strip()
        }

    def value(self, option: Option) -> tuple[Any, str]:
        """The option's value and its origin. A wrong value is a mistake even where another overrides it."""
        variable = variable_name(option.key)
        found = default_of(option), "default"
        for origin, layer, name in (
            ("default", self._sources.defaults, option.key),
            (str(self._sources.file), self._file, option.key),
            (variable, self._variables, variable),
            (self._sources.origin, self._sources.settings, option.key),
        ):
            if name in layer:
                try:
                    found = _read(option, layer[name]), origin
                except ValueError as error:
                    mistakes.report(f"{origin}: {option.key} = {layer[name]!r:.80}: {error}")
        return found

    def resolve(self, options: Iterable[Option], absent_sections: Collection[str] = ()) -> Config:
        """`absent_sections` belong to plugins that are not running, so their keys can't be checked."""
        by_key = {option.key: option for option in options}
        self._check_keys(by_key, absent_sections)
        self._check_variables(by_key, absent_sections)
        found = {key: self.value(option) for key, option in by_key.items()}
        return Config(
            {key: pair[0] for key, pair in found.items()}, {key: pair[1] for key, pair in found.items()}
        )

    def _check_keys(self, known: Collection[str], absent_sections: Collection[str]) -> None:
        sections = {key.partition(".")[0] for key in known}
        for origin, layer in (
            (self._sources.file, self._file),
            (self._sources.origin, self._sources.settings),
        ):
            unknown: dict[str, list[str]] = {}
            for key in layer:
                if key not in known and (section := key.partition(".")[0]) not in absent_sections:
                    unknown.setdefault(key if section in sections else section, []).append(key)
            for first, *others in unknown.values():  # a missing plugin's section is one mistake
                rest = f"ignoring all of [{first.partition('.')[0]}]" if others else "ignoring it"
                mistakes.report(f"{origin}: unknown key {first}{_key_hint(first, known)}", rest)

    def _check_variables(self, known: Collection[str], absent_sections: Collection[str]) -> None:
        """Only near misses are mistakes: Kubernetes and others set names with our prefix too."""
        names = {variable_name(key) for key in known}
        absent = tuple(variable_name(section) + "_" for section in absent_sections)
        for name in self._variables:
            if name not in names and not name.startswith(absent):
                from difflib import get_close_matches

                tails = [right.removeprefix(_PREFIX) for right in names]
                if nearest := get_close_matches(name.removeprefix(_PREFIX), tails, n=1, cutoff=0.8):
                    mistakes.report(f"unknown variable {name}; did you mean {_PREFIX}{nearest[0]}?")


def _read(option: Option, value: object) -> Any:
    """TOML has no None, so empty text stands for an option that is not set."""
    if isinstance(value, str) and not value and option.default is None:
        return None
    # A plugin's text may be a password or a template, in which a `$` means something else.
    if isinstance(value, str) and option.key == OUTPUT_DIR.key and "$" in value:
        from hprof.config.variables import expanded

        value = expanded(value)
    return parse(option, value)


def variable_name(key: str) -> str:
    return _PREFIX + key.upper().replace(".", "_")


def _key_hint(key: str, known: Collection[str]) -> str:
    if inner := [right for right in known if right.startswith(key + ".")]:
        return (
            f": it is a section; did you mean {next((k for k in inner if k.endswith('.enabled')), inner[0])}?"
        )
    name = key.rpartition(".")[2]
    misplaced = [right for right in known if right.rpartition(".")[2] == name]
    if len(misplaced) == 1:
        return f"; did you mean {misplaced[0]}?"
    return suggestion(key, misplaced) or suggestion(key, known) or "; `hprof config` lists the keys"
