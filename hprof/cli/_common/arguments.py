"""The kinds of argument that several commands take."""

import click


def a_path(text: str) -> str:
    """An unset shell variable must not come to mean the current folder."""
    if not text:
        raise click.BadParameter("it is empty")
    return text


def a_pid(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 100 and int(text)):
        raise click.BadParameter(f"{text!r:.40} is not the id of a process")
    return int(text)
