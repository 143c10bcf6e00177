"""Every number that decides what is a suspect, whether it is growing, and in what order suspects come.

Each comment says what the number guards against. After a change, run tests/system/leaks, and its
generated/runs.py on some hundred seeds. A share is of all live bytes unless it says otherwise.
The numbers that shape a path serve `why` and `diff` too, and so stand in the `owners` package.
"""

from typing import Final

# What is large enough

# Less than this is not worth a reader's time, however small the heap is.
LEAST_BYTES: Final = 3 << 20
# But with a short sampling interval, growth can be shown of less. Below this it is the interpreter's own.
LEAST_BYTES_IF_GROWING: Final = 256 << 10
# What is only large must be a visible part of the heap, or every module's data would be listed.
LEAST_SHARE: Final = 0.05
# The search for it goes down to this, since several places may add up to one suspect.
LEAST_SHARE_OF_PART: Final = 0.02
# A last burst leads if the process ran out of memory or was at its peak, and is large enough to be the cause.
LEAST_SHARE_IF_FATAL: Final = 0.1
# A report names no more suspects than a reader will look at.
MOST_SUSPECTS: Final = 10

# What libraries allocate while they are imported

# With this share of its bytes from imports, a suspect is a library's own data, which the user can't free.
IMPORTED_SHARE: Final = 0.6
# It is named if it is more than the code and tables of a large library, such as pandas, take in all.
LEAST_IMPORTED_BYTES: Final = 32 << 20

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

# The test for growth. A span runs from the oldest survivor to the dump's clock, and shares are of the span.

# How often chance alone may make growth that goes on look as if it had stopped.
CHANCE: Final = 0.01
# The span is cut into so many stretches. Growth has survivors from several: a few bursts are no trend.
STRETCHES: Final = 32
LEAST_STRETCHES: Final = 5
# Fewer samples than this may lie evenly by chance.
LEAST_SAMPLES: Final = 8
# Nothing is called growing after a longer pause. With 16 samples, chance makes one in 1% of leaks.
LONGEST_PAUSE: Final = 0.25
# Even growth has half of its samples in the later half, and a cache that warms up has far fewer. With
# 16 samples, chance leaves fewer than this share in 1% of leaks.
LEAST_LATE_SHARE: Final = 0.25
# The test is repeated from these points, for a container that was filled first and leaks after.
LATER_STARTS: Final = (1 / 16, 1 / 4)
# Each repeat is one more chance of a false alarm, so it asks for more.
LEAST_LATE_SHARE_OF_PART: Final = 1 / 3
# What the process itself has warned of needs only this share, which a cache that has filled lacks.
LEAST_LATE_SHARE_IF_WARNED: Final = 0.1
# The RSS speaks for a few samples if it rose by their bytes, to within this factor.
RSS_FACTOR: Final = 3
# Memory was built once this share of it was there, so that a stray late block does not stretch the time.
BULK: Final = 0.9

# Whether growth lasted long enough

# A burst that took less than this share of the run may be ordinary work, such as a final summary.
TREND_SHARE_OF_RUN: Final = 0.125
# But this long is enough in a run of any length, for a leak may begin after weeks.
LONG_TREND_NS: Final = 30_000_000_000
# So is any time, if more than this share of its bytes is from callbacks, such as request handlers.
CALLBACK_SHARE: Final = 0.5
# Loading that the dump cuts short is growth once it has had the processor for so long.
LONG_LOADING_NS: Final = 1_000_000_000
# What was loaded within this share of the run was built at start.
START_SHARE: Final = 0.25

# Whether the process was loading, working or idle

# Python builds even small objects several times as fast, in processor time. A leak in real work is slower.
LOADING_BYTES_PER_SECOND: Final = 8 << 20
# A process that has this share of a processor is busy, even if it often waits for the disk or a database.
BUSY_SHARE: Final = 0.2
# One that hardly waits needs only so much of that share. With less still, its few waits were long.
FEW_WAITS_FACTOR: Final = 0.25
# So many waits may be for the disk or a lock. Each reading of the memory may cause one more.
MANY_WAITS: Final = 16
# A process that still wakes at this share of its former pace has not gone idle.
SAME_PACE: Final = 0.5
# So many samples are no sign of work: hprof's own code and the interpreter's shutdown allocate too.
STRAY_SAMPLES: Final = 2
# The time from a program's last line, or from its last allocation, to the dump that follows.
LAST_MOMENT_NS: Final = 250_000_000
# Or this share of the time that it spent loading, since a collection of a large heap takes longer.
WINDING_UP_SHARE: Final = 0.125

# Whether new blocks only took the place of old ones, as in a full cache or a batch that is emptied

# Sites that have freed less than this share of what is live have replaced too little to matter.
FREED_SHARE: Final = 0.125
# If a freed block lived for more than this share of the span, the survivors' ages show nothing. A dict's
# last table lives for half of it.
LONGEST_LIFE_SHARE: Final = 0.5
# Otherwise half of an even leak's samples are older than that. Of so many, chance leaves only stray ones
# there in 0.2% of leaks.
MANY_SAMPLES: Final = 16
# By the timeline of the whole heap, this share of its bytes took the place of others.
REPLACED_SHARE: Final = 0.25

# Whether one block is a buffer that grew by being made anew. All four must hold.

# It has this share of the suspect's bytes. A dict's table has less than its keys and values.
BUFFER_SHARE: Final = 0.5
# Its site allocated at least so many times its size. The buffers before one that doubles add up to it.
BUFFER_ALLOCATED_TO_SIZE: Final = 1.5
# Its site allocated at least so many blocks. A buffer that was resized a few times shows no trend.
BUFFER_LEAST_BLOCKS: Final = 5
# The site's mean block is at most this share of it. A buffer that is replaced at one size does not grow.
BUFFER_MEAN_SHARE: Final = 0.7

# What was allocated between a dump and the death of its process

# A site must have grown more than so many times over. Otherwise the dump shows most of it, with its owner.
LATE_GROWTH_FACTOR: Final = 2
