"""Expands `$NAME` and `${NAME}` in a path, which no shell has done in a config file or a unit's variables."""

import os
import re

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)


def expanded(text: str) -> str:
    """Raises ValueError, rather than make a folder that is named after a variable.

    In the middle of a name, one that is not set stays as it is. So does a folder that really has it.
    """

    def value(found: re.Match[str]) -> str:
        name, before = found[1] or found[2], text[: found.start()]
        if os.environ.get(name):
            return os.environ[name]
        starts_a_name = not before or before.endswith("/")
        literal = text[: found.end()] + text[found.end() :].partition("/")[0]
        if (starts_a_name or found[2]) and not os.path.exists(os.path.expanduser(literal)):
            raise ValueError(f"the variable {name} is not set")
        return found[0]

    return _VARIABLE.sub(value, text)
