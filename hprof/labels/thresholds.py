"""The bounds on labels. The core keeps 4,096 sets in 256 KiB of text: see core/sampler/labels.h."""

from typing import Final

# Keys are written in the program's source, so more than this is a mistake.
MOST_KEYS: Final = 32
LONGEST_KEY: Final = 64

# Enough for the routes of a large service. A key that has more values is some kind of id.
MOST_VALUES: Final = 1000
LONGEST_VALUE: Final = 200

# The most sets, and bytes of their text, for a set with so many values of its own to be added. Combinations
# can't take the room of single labels, and neither can take that of sets which only say "(other)".
ROOM_FOR_SEVERAL: Final = (2048, 128 * 1024)
ROOM_FOR_ONE: Final = (4000, 240 * 1024)

# So many calls of `hprof.label` are remembered. Any other is checked again each time.
MOST_REMEMBERED: Final = 4096
