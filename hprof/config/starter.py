"""Writes values and options back as TOML."""

import json
from collections.abc import Iterable
from itertools import groupby

from hprof.config.option import Option, default_of

_HEADING = """\
# hprof's settings, each at its default. Remove the # before a setting to change it.
# A running process follows this file as it is saved.
"""


def starter_file(options: Iterable[Option]) -> str:
    lines = [_HEADING]
    for section, members in groupby(sorted(options, key=_section), key=_section):
        lines.extend([f"[{section}]\n"] if section else [])
        for option in members:
            words = f" ({', '.join(map(json.dumps, option.words))})" if option.words else ""
            lines.extend(f"## {line}" for line in f"{option.help}{words}".strip().splitlines())
            name = option.key.rpartition(".")[2]
            lines.append(f"# {name} = {as_toml(option, default_of(option))}\n")
    return "\n".join(lines)


def as_toml(option: Option, value: object) -> str:
    """A value in the form that people write, and that reads back the same."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        if option.kind == "size":
            value = _in_largest_unit(
                int(value), (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))
            )
        elif option.kind == "duration":
            value = f"{value * 1000:.12g}ms" if 0 < value < 1 else f"{value:.12g}s"
        elif option.kind == "fraction":
            value = f"{value * 100:.12g}%"
    return json.dumps("" if value is None else value, ensure_ascii=False)


def _in_largest_unit(size: int, units: Iterable[tuple[str, int]]) -> str:
    return next((f"{size // unit}{name}" for name, unit in units if size and size % unit == 0), f"{size}B")


def _section(option: Option) -> str:
    return option.key.rpartition(".")[0]
