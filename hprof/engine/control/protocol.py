"""How a command such as `hprof snapshot` reaches a profiled process, which keeps no descriptor open for it.

The command listens on a Unix socket at one of `socket_paths`. The process looks there ten times a second, and
connects if the socket is its own user's or root's. Each side checks the other with SO_PEERCRED.

The first byte of a connection says what it is. After READY, the command sends one msgpack map with the key
"request", perhaps with a descriptor, and gets one map back: the answer, or {"error": text}. The other two
come from core/service/control_sockets.c while Python can't run, and the command goes on listening.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import _socket

READY = b"R"
WAITS_FOR_GIL = b"G"  # followed by the holder's thread id, as an unsigned long
BUSY = b"B"

# An older hprof ignores keys that it does not know, such as one that asks for privacy. It refuses this name.
SNAPSHOT_WITH_OPTIONS = "snapshot_with_options"
TOO_OLD = "its hprof is too old for a request of"


def socket_paths(pid: int, start_ticks: int) -> tuple[str, str]:
    """As the process sees them, with its pid in its own namespace. Containers may share these folders."""
    name = f".hprof-{pid}-{start_ticks}"
    return f"/dev/shm/{name}", f"/tmp/{name}"


def peer_of(connection: "_socket.socket") -> tuple[int, int]:
    """The pid and the effective user at the other end."""
    import _socket
    import struct

    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, struct.calcsize("iII"))
    pid, user, _ = struct.unpack("iII", credentials)
    return pid, user
