"""Makes standard output take any text, whatever the locale."""

import codecs
import io
import os
import sys

ERRORS = "hprof.spell_out"

_IN_ASCII = {"→": "->", "…": "...", "±": "+-", "·": "|", "×": "x"}


def _spell_out(error: UnicodeError) -> tuple[str | bytes, int]:
    """A file name that is not valid text goes out as the bytes it came from, so a script can use it."""
    assert isinstance(error, UnicodeEncodeError)
    char = error.object[error.start]
    if "\udc80" <= char <= "\udcff":
        return os.fsencode(char), error.start + 1
    return _IN_ASCII.get(char) or ascii(char)[1:-1], error.start + 1


codecs.register_error(ERRORS, _spell_out)


def prepare_stdout() -> None:
    if sys.stdout is None:  # it was closed; this descriptor is not inherited, so a program finds it so too
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=ERRORS)
