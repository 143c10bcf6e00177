"""The kinds of argument that several commands take."""

import os
from collections.abc import Sequence

import click

from hprof.config.sources import key_and_value
from hprof.dumpfile.names import DUMP_SUFFIX, RECORDER_SUFFIX
from hprof.errors import ConfigError

_DEFAULT_PATH = "hprof-dumps"


def a_path(text: str) -> str:
    """An unset shell variable must not come to mean the current folder."""
    if not text:
        raise click.BadParameter("it is empty")
    return text


def an_assignment(text: str) -> str:
    """Checked at once, before the value of `--set KEY VALUE` is taken for another argument."""
    try:
        key_and_value(text)
    except ConfigError as error:
        raise click.UsageError(str(error)) from None
    return text


def a_pid(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 100 and int(text)):
        raise click.BadParameter(f"{text!r:.40} is not the id of a process")
    return int(text)


def path_and_question(words: Sequence[str], name: str) -> tuple[str, str]:
    """The two arguments of `[PATH] QUESTION`. A path alone is not taken for a question."""
    context = click.get_current_context()
    if len(words) > 2:
        raise click.UsageError(f"Got too many arguments: {name} needs quotes if it has a space.", context)
    if not words or (len(words) == 1 and _is_path(words[0])):
        raise click.UsageError(f"Missing argument '{name}'.", context)
    if len(words) == 2 and not words[0]:
        raise click.BadParameter("it is empty", context, param_hint="'PATH'")
    return words[0] if len(words) == 2 else _DEFAULT_PATH, words[-1]


def _is_path(word: str) -> bool:
    """A class may share its name with a folder here."""
    if word.endswith((DUMP_SUFFIX, RECORDER_SUFFIX)):
        return True
    return os.path.exists(word) and not (word.isidentifier() and os.path.isdir(_DEFAULT_PATH))
