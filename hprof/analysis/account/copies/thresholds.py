"""The numbers by which copied pages become a suspect. Each comment says what the number guards against."""

from typing import Final

_MIB: Final = 1 << 20

# Any worker copies a few MiB by merely running, and more of a larger program.
LEAST_OF_WORKER: Final = 8 * _MIB
LEAST_SHARE_OF_INHERITED: Final = 0.05
# An owner is named if it accounts for this much in each worker, this much in all, and this share of it all.
LEAST_OF_OWNER_EACH: Final = 4 * _MIB
LEAST_OF_OWNER: Final = 16 * _MIB
LEAST_SHARE_OF_OWNER: Final = 0.1
# What no one owner accounts for needs more, since a healthy worker touches the libraries that it uses.
LEAST_SCATTERED_EACH: Final = 24 * _MIB
LEAST_SCATTERED_SHARE: Final = 0.25
# Unless this share of it is the program's own data, it must be this share of all that the family takes, or
# memory must have run short: one collection in a worker copies most of what a large library imported.
OWN_DATA_SHARE: Final = 0.75
LEAST_SHARE_OF_FAMILY: Final = 0.4
# A worker's last heartbeat comes up to this long before its end.
HEARTBEAT_NS: Final = 250_000_000
# Workers that were seen this shortly before a shortage of memory had a part in it.
SAME_SHORTAGE_NS: Final = 2 * 10**9
# Copies filled a container if they are this share of what it used. Less is only the last straw.
MUCH_OF_USED: Final = 0.2
# What no file accounts for may be more of them if they are this share of the known workers' private memory.
MOSTLY_COPIES_SHARE: Final = 0.75
# The kernel gives a process's start in ticks, so the fork may have been this much later.
TICK_NS: Final = 20_000_000

# Which object graph is read

# The one that is read anyway will do if it has this share of what the best has from before the fork.
GOOD_ENOUGH_SHARE: Final = 0.8
# Objects take a page's blame if they fill this share of it. The rest is their own buffers, which lie among
# them. On an emptier page, a worker may as well have written to the holes.
LEAST_FILL: Final = 0.25

# What wrote to the pages

# The collector writes to every object that it tracks, but a dump may have some that came after the fork.
COLLECTED_SHARE: Final = 0.8
COLLECTED_SHARE_OF_REST: Final = 0.9
# It writes to no other page. Those tell whether the objects were also read if they are this share of an
# owner's pages, and they say no if less than this share of them was copied.
LEAST_TELLING_SHARE: Final = 0.1
UNREAD_SHARE: Final = 0.25

# Its place among the other suspects

# It goes before what the workers inherited if it is this share of that, which is what they are there to
# share. Unless it grows, this little of that may be from after the fork.
SHARE_OF_BASELINE: Final = 0.05
LATER_SHARE_OF_BASELINE: Final = 0.1
# Before anything else that does not grow, it must be of about the same size.
SHARE_OF_OTHER: Final = 0.5
# It goes before one that grows only if it filled the memory, and that one is less than this share of it.
# Nor need it wait for one that only may grow, and is as small.
LAST_STRAW_SHARE: Final = 0.25

# A lone worker's pages are copies only while its parent has the originals. The parent must have room for this
# share of them. With less, the pages that it has merely changed for itself would pass for those.
LEAST_SHARE_OF_ORIGINALS: Final = 0.75
