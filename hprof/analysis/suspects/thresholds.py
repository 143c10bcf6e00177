"""Every number that decides what is a suspect, whether it is growing, and in what order suspects come.

Each comment says what the number guards against. The values themselves were tuned on the cases in
tests/system/leaks, so run those after a change. A share is of all live bytes unless it says otherwise.
The numbers that shape a path serve `why` and `diff` too, and so stand in the `owners` package.
"""

from typing import Final

# What is large enough

# Less than this is not worth a reader's time, however small the heap is.
LEAST_BYTES: Final = 3 << 20
# What is only large must be a visible part of the heap, or every module's data would be listed.
LEAST_SHARE: Final = 0.05
# What keeps growing matters sooner, so the search goes down to this.
LEAST_SHARE_IF_GROWING: Final = 0.02
# A last burst leads if the process ran out of memory, and the burst is large enough to be the cause.
LEAST_SHARE_IF_FATAL: Final = 0.1
# A report names no more suspects than a reader will look at.
MOST_SUSPECTS: Final = 10

# What libraries allocate while they are imported

# With this share of its bytes from imports, a suspect is a library's own data, which the user can't free.
IMPORTED_SHARE: Final = 0.6
# It is named all the same if the process ran out of memory, and it is most of the heap.
LEAST_SHARE_IF_IMPORTED: Final = 0.5

# Where memory accumulates

# A child that has more than this share of its bytes in other accumulations is left off its parent's path,
# which would otherwise lead to another suspect.
TAKEN_SHARE: Final = 0.5
# Each search for small holders that add up is a pass over the whole tree, so there are only so many.
MOST_SCATTERED: Final = 8
# Accumulations are one leak if the same stack allocated this share of each. Less may be a shared helper.
SAME_STACK_SHARE: Final = 0.3
# A call is still building an object if a thread's stack is the allocating one but for so many inner frames,
# since the call may have gone on to another helper or callback.
MOST_DIFFERING_FRAMES: Final = 2

# When memory was allocated

# Fewer samples than this say nothing about a span of time.
LEAST_SAMPLES: Final = 5
# A span runs between these quantiles of its samples, so that a stray early or late block does not stretch it.
SPAN_QUANTILES: Final = (0.02, 0.98)
# With more than this share of a suspect's sampled bytes, one block's age would stand for all the others'.
ONE_BLOCK_SHARE: Final = 0.5

# Whether new blocks only took the place of old ones, as in a full cache. Both must hold.

# The suspect is more than so many times the rise of the whole heap since its span began.
TURNOVER_SIZE_TO_RISE: Final = 3
# Its sites allocated more than so many times what is still live, so most of that was freed.
TURNOVER_ALLOCATED_TO_LIVE: Final = 2

# Whether one block is a buffer that grew by being made anew. All three must hold.

# Its site allocated at least so many times its size, which the smaller buffers before it account for.
BUFFER_ALLOCATED_TO_SIZE: Final = 3
# Its site allocated at least so many blocks. A buffer that was resized a few times shows no trend.
BUFFER_LEAST_BLOCKS: Final = 8
# The site's mean block is at most this share of it. A buffer that is replaced at one size does not grow.
BUFFER_MEAN_SHARE: Final = 0.7
# Its growth began when the heap was last smaller by this share of it. The rest allows for sampling error.
BUFFER_START_SHARE: Final = 0.9

# Whether growth went on until the end. The pause before the end may be the longest of these three.

# A share of the growth's own span, since a slow leak has long gaps between its samples.
PAUSE_SHARE_OF_SPAN: Final = 0.25
# A share of the program's working time, which allows for its shutting down.
PAUSE_SHARE_OF_WORK: Final = 0.02
# A fixed time, since in a short run both shares are less than an ordinary delay.
LEAST_PAUSE_NS: Final = 250_000_000

# Whether growth is a trend, which ranks above what is only large

# It lasted this share of the program's working time. A shorter burst may be ordinary work.
TREND_SHARE_OF_WORK: Final = 0.15
# Or more than this share of its bytes is from callbacks, such as request handlers, which will run again.
TREND_CALLBACK_SHARE: Final = 0.5
# Growth that stopped before a trend began is over. But if the process ran out of memory, a trend that is
# so many times smaller does not count, for it is not the cause.
NEGLIGIBLE_TREND_FACTOR: Final = 10

# What was allocated between a dump and the death of its process

# A site must have grown more than so many times over. Otherwise the dump shows most of it, with its owner.
LATE_GROWTH_FACTOR: Final = 2
