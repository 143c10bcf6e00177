"""What a provider of spaces writes into."""

import math
import operator
from collections.abc import Mapping
from typing import Any, SupportsIndex

from hprof.errors import Error

_MAX_DEPTH = 16
_MAX_TEXT = 200


class MemoryDump:
    """Given to `hprof_memory_dump`.

    `reason` is that of the snapshot, or "periodic" for the figures that an out-of-memory dump will use.
    """

    def __init__(self, reason: str = "manual") -> None:
        self.reason = reason
        self._spaces: dict[str, dict[str, Any]] = {}

    def add(
        self,
        path: str,
        *,
        size: int | None = None,
        used: int | None = None,
        available: int | None = None,
        resident: int | None = None,
        objects: int | None = None,
        attributes: Mapping[str, tuple[float | str, str]] | None = None,
    ) -> None:
        """Add a space such as "mylib/cache". Give the figures that you know, sizes in bytes.

        Only `resident` counts towards the process's RSS. `attributes` maps a name to (value, unit).
        Adding a path again replaces the figures that are given.
        """
        steps = path.split("/") if isinstance(path, str) else [""]
        if not all(steps) or len(steps) > _MAX_DEPTH or len(path) > _MAX_TEXT:
            raise Error(f"a space's path is short text such as 'mylib/cache', not {path!r:.80}")
        if steps[0] == "other_spaces":
            raise Error("other_spaces is what no space accounts for, so nothing can be added to it")
        sizes = {"size": size, "used": used, "available": available, "resident": resident}
        given = {f"{name}_bytes": _count(path, name, value) for name, value in sizes.items()}
        given["objects"] = _count(path, "objects", objects)
        further = {name: _attribute(path, name, pair) for name, pair in (attributes or {}).items()}
        space = self._spaces.setdefault(path, {"path": path, "attributes": {}})
        space |= {key: value for key, value in given.items() if value is not None}
        space["attributes"] |= further


def added_spaces(dump: MemoryDump) -> list[dict[str, Any]]:
    """What providers have added, for the engine. It is no method, since those are public."""
    return list(dump._spaces.values())


def _count(path: str, name: str, value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(value, SupportsIndex) or not 0 <= operator.index(value) < 2**63:
        raise Error(f"space {path}: {name} must be a whole number of 0 or more, not {value!r:.80}")
    return operator.index(value)


def _attribute(path: str, name: object, pair: object) -> dict[str, object]:
    if isinstance(name, str) and isinstance(pair, tuple | list) and len(pair) == 2:
        value, unit = pair
        if isinstance(unit, str) and (plain := _plain(value)) is not None:
            return {"value": plain, "unit": unit[:_MAX_TEXT]}
    raise Error(f"space {path}: attribute {name!r:.80} must be (number or text, unit), not {pair!r:.80}")


def _plain(value: object) -> float | str | None:
    if isinstance(value, str):
        return value[:_MAX_TEXT]
    if isinstance(value, SupportsIndex):
        return operator.index(value) if abs(operator.index(value)) < 2**63 else None
    return float(value) if isinstance(value, float) and math.isfinite(value) else None
