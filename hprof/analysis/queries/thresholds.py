"""The numbers by which a running process is told of. Each comment says what the number guards against."""

from typing import Final

# Every program grows while it starts, and none has shown that it is steady in less time than this.
LEAST_LIFE_NS: Final = 5 * 10**9
# The window is told in place of the whole history if it was so many times as fast. Load varies by less.
SURGE_FACTOR: Final = 3
# A rise that is too small for a suspect may be a slow leak's start, so the process is not called steady.
# Less than this is the allocator's noise, or hprof's own answers; a slower rise takes months to matter.
LEAST_RISE_BYTES: Final = 1 << 20
LEAST_BYTES_PER_SECOND: Final = 256
