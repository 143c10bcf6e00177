"""The numbers by which growth is called a leak. Each comment says what the number guards against."""

from typing import Final

# Which growth is a leak, if the process has not warned of it

# Briefer growth may be one request, or the first entries of a cache.
LEAST_SECONDS: Final = 5
# A recorder file shows neither a container's bound nor its survivors, so there growth must last as long as
# a warning takes.
LEAST_SECONDS_IF_RECORDED: Final = 600
# A bound protects the process only if the full container takes less than this share of the room that is
# left, and less than this size. The warning draws the same line.
CACHE_SHARE_OF_ROOM: Final = 0.5
LARGEST_CACHE_BYTES: Final = 1 << 30

# Whether the leak has gone on since its dump

# It has slowed if it has gained less than this share of what its pace would have brought,
LEAST_PACE: Final = 0.25
# and that would have been so many samples. Chance leaves a quarter of them in under 0.1% of leaks.
LEAST_SAMPLES_DUE: Final = 16
# A warning is overtaken if its dump has less than this share of its bytes at its line, as after a collection.
LEAST_SHARE_OF_WARNED: Final = 0.25

# How long the process has left

# A warning counted other processes' growth if its time implies a pace this many times its own.
SHARED_PACE_FACTOR: Final = 1.1
