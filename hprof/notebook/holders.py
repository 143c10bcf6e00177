"""What only the kernel knows: the names under which a notebook holds objects.

Objects go by their `id()`, so that nothing here keeps one alive, or is seen to in the snapshot.
"""

import re
import sys
from collections import defaultdict
from typing import Any

_RESULT_NAME = re.compile(r"_{1,3}|_\d+")
_LAST_RESULTS = ("_", "__", "___")


def holders_of(shell: Any) -> dict[str, Any]:
    """The parts of `Question` in hprof/analysis/notebook/question.py that are about who holds what."""
    namespace, hidden = shell.user_ns, shell.user_ns_hidden
    outputs = shell.history_manager.output_hist
    found: dict[int, dict[str, list[str]]] = defaultdict(
        lambda: {"variables": [], "results": [], "handles": []}
    )

    def note(value: object, role: str, name: str) -> None:
        if value is not None and not issubclass(type(value), type(sys)):
            found[id(value)][role].append(name)

    for number, value in list(outputs.items()):
        note(value, "results", f"Out[{number}]")
    # `_3` comes before `_`, which will soon mean something else.
    for name in sorted(
        (name for name in list(namespace) if isinstance(name, str)), key=_LAST_RESULTS.__contains__
    ):
        value = namespace.get(name)
        if name not in hidden or hidden[name] is not value:
            note(value, "variables", name)
        elif _RESULT_NAME.fullmatch(name):
            note(value, "results", name)
            note(value, "handles", name)
    # IPython has further references to results, which stay after `del` and after `%reset out`.
    for number, value in list(outputs.items()):
        note(value, "handles", f"Out[{number}]")
    for name, value in list(hidden.items()):
        if _RESULT_NAME.fullmatch(name):
            note(value, "handles", f"get_ipython().user_ns_hidden[{name!r}]")
    for name in _LAST_RESULTS:
        note(getattr(shell.displayhook, name, None), "handles", f"get_ipython().displayhook.{name}")
    error = [getattr(sys, name, None) for name in ("last_value", "last_exc", "last_traceback")]
    error.append(getattr(shell.InteractiveTB, "tb", None))
    books = (namespace, hidden, outputs, shell.displayhook, shell.InteractiveTB, sys)
    return {
        "holders": [{"address": address, **names} for address, names in found.items()],
        "error": [id(each) for each in error if each is not None],
        "books": [*map(id, books)],
        "machinery": [id(shell), id(getattr(shell, "kernel", shell))],
    }
