from typing import NewType, TypeAlias

_Job = NewType("_Job", object)
# Records, layouts, private, numeric_values, simplify, internals.
_Settings: TypeAlias = tuple[bytes, bytes, bool, bool, bool, bool]
# Texts, objects, edges, roots.
_EmbedderGraph: TypeAlias = tuple[bytes, bytes, bytes, bytes]

def set_snapshot_settings(settings: _Settings, /) -> None: ...
def start_snapshot(
    fd: int,
    reason: str,
    settings: _Settings,
    graph: _EmbedderGraph | None,
    max_bytes: int,
    budget: tuple[bytes, int],
    sync: bool,
    /,
) -> _Job: ...
def wait_for_snapshot(job: _Job, seconds: float, /) -> tuple[bool, int]: ...
def end_snapshot(job: _Job, /) -> int: ...
def catch_signal(number: int, wanted: bool, /) -> None: ...
def take_signal(number: int, /) -> bool: ...
def hold_snapshot(
    reason: str,
    draft: bytes,
    path: bytes,
    graph: _EmbedderGraph | None,
    budget: tuple[bytes, int],
    room: float,
    /,
) -> int | None: ...
def write_held(number: int, max_bytes: int, /) -> None: ...
def poll_held(number: int, naps_first: bool = False, /) -> tuple[bool, bool]: ...
def end_held(number: int, /) -> tuple[int, float]: ...
