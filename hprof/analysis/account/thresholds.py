"""The numbers by which the account reads its evidence. Each comment says what the number guards against."""

from typing import Final

_SECOND: Final = 10**9

# Whether a process is gone, when its recorder file may be a copy of a living one's

# A process that began after its last heartbeat was seen this much later. A heartbeat lags by half of that.
SUCCESSOR_NS: Final = _SECOND // 2
# Or any other process was seen this much later, which is longer than it takes to copy a folder.
LONG_SILENCE_NS: Final = 60 * _SECOND

# Whether the kernel killed it, when nobody saw that

# Its last reading, with as much again as it rose in the time before, is this share of the limit. The guard
# keeps the rest free for a dump, and the kernel needs about as much for the program's code.
FULL_SHARE: Final = 0.98
LAST_RISE_NS: Final = _SECOND
# Unless the process is known to be gone, that rise is this share of the limit, which is more than noise.
LEAST_LAST_RISE: Final = 0.005
# Anything may fill a machine, and the kernel then picks a large process.
LEAST_SHARE_OF_MACHINE: Final = 0.25

# Whether a process lived on after a MemoryError

# It ran for this long, beyond the time that the dump and the freeing of its heap may have taken.
WINDING_UP_NS: Final = 2 * _SECOND
WINDING_UP_NS_PER_BYTE: Final = 20

# Whether a later file shows more than an earlier one: by this factor, and by the least size of a suspect.
GROWN_FACTOR: Final = 1.1
# A program that has let go of more than half of its memory is best told of at its peak.
PEAK_FACTOR: Final = 2

# Whether there was a peak, and what made it

# Less than this may be a library's scratch space, or a few temporaries that chanced to be sampled together.
LEAST_FREED_BYTES: Final = 16 << 20
# The RSS also counts code and the allocators' spare pages, so a fall of it must be larger.
LEAST_FALL_BYTES: Final = 32 << 20
# With this share of it gone, the end no longer tells how much memory the program needs.
FREED_SHARE: Final = 0.25
# A line is named if it had this share of what was live then. Every program has smaller temporaries.
LEAST_SHARE_OF_PEAK: Final = 0.05
# The sites claim more than was resident only if they pass that by so many standard errors.
SURE_ERRORS: Final = 3
# The run-up is this last share of the time until the peak. What was complete before it is the baseline.
RUN_UP_SHARE: Final = 0.25
# Something from the run-up goes before the baseline if it is this share of the largest thing that was freed.
# Less is only the last straw.
LEAST_MAKER_SHARE: Final = 0.125

# What became of the suspects of a dump from near the peak

# Two files show the same memory if each has this share of what the other has from the same stacks.
SAME_MEMORY_SHARE: Final = 0.5
# A pool's pages stay when its blocks are freed, so the dump at the most pages may be from well after the most
# was in use. Unless its owners have this share of a line's peak, that peak is told of too.
SAME_SHARE_OF_POOL: Final = 0.75
# Growth went on after the dump if it kept this share of its pace, but for a pause of this share of its span.
LEAST_PACE: Final = 0.5
PAUSE_SHARE: Final = 0.25
# Memory was held until shutdown if it was seen so shortly before the end: freeing a heap takes time.
FREEING_NS: Final = _SECOND
FREEING_NS_PER_BYTE: Final = 5

# Where free memory stands among the suspects

# With this share of the process, it goes before larger things that were built at start, and so are meant.
MUCH_FREE_SHARE: Final = 0.25
# What only may be growing goes before it with this share of its size. A request that is under way has less.
LEAST_SHARE_BESIDE_FREE: Final = 0.25

# Whether a process grows. Its life is cut into stretches, and a stretch counts if what it added has stayed.

STRETCHES: Final = 16
# The largest rises are left out. Loading a model is one rise, which may fall across two stretches.
BURSTS: Final = 2
# A trend has rises in so many stretches, over this much time.
LEAST_RISES: Final = 4
LEAST_TREND_NS: Final = _SECOND // 2
# The estimate of a cache that turns over wanders. So a rise of less than this share of the live bytes counts
# only if the RSS, which is exact, rose by this share of it.
NOISE_SHARE: Final = 0.05
LEAST_RESIDENT_SHARE: Final = 0.5

# Whose memory a death was

# The guard lets a dump that is this recent stand for a bystander's own, so it tells of the same shortage.
SAME_SHORTAGE_NS: Final = 600 * _SECOND
# Other processes are worth a sentence if they hold this share of what the cgroup uses.
CROWDED_SHARE: Final = 0.25
# Deaths are alike if the same lines hold at least this share each. Smaller ones come and go with the samples.
TELLING_LINE_SHARE: Final = 0.2
# Those lines are found among so many of the largest sites, since that is done for every death.
MOST_TELLING_SITES: Final = 100
# A process that dumped is only a bystander if it gained less than this share of what the victim did.
BYSTANDER_SHARE: Final = 0.1

# How many object graphs are read beside the leader's. Each takes about as long as a report of its own.

# Their files may be as large, together, as the folder's largest dump, and this much more.
SPARE_GRAPH_BYTES: Final = 32 << 20
# A folder with more runs than this gets none of that, since its time goes into reading their outlines.
MANY_RUNS: Final = 32
