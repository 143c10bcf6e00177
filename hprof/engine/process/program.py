"""The name of the program that this process runs. Autostart asks before it imports anything else."""

import os
import sys


def program_name() -> str:
    """The script's file name or the module's name, else "python". Never an argument: those are private.

    Read from the interpreter's own command line, since `sys.argv` is not filled in when autostart runs.
    """
    words = iter(sys.orig_argv[1:])
    for word in words:
        if word == "--":
            return _script_name(next(words, "-"))
        if word == "-" or not word.startswith("-"):
            return _script_name(word)
        if word == "--check-hash-based-pycs":
            next(words, None)
        for position, letter in enumerate("" if word.startswith("--") else word):
            if letter in "cmWX":
                value = word[position + 1 :] or next(words, "")
                if letter in "cm":
                    return value if letter == "m" else "python -c"
                break
    return "python"


def is_worker_of_multiprocessing() -> bool:
    """Whether multiprocessing started this interpreter: as a worker, a fork server or a resource tracker."""
    return program_name() == "python -c" and any(
        word.removeprefix("import sys; ").startswith("from multiprocessing.") for word in sys.orig_argv[1:]
    )


def _script_name(path: str) -> str:
    return "python" if path == "-" else os.path.basename(os.path.normpath(path))
