"""What counts as one line of code, wherever sites are added up or compared by line."""

import re

from hprof.dumpfile.model import Frame

_INNER_SCOPES = re.compile(r"\.<(locals|listcomp|dictcomp|setcomp|genexpr)>")


def line_key(location: Frame | None) -> Frame | None:
    """The whole path tells files apart. A comprehension is part of the line that it stands on."""
    return location and location._replace(function=_INNER_SCOPES.sub("", location.function))
