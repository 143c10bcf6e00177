"""Every number behind a leak warning, with its reason. Times are in windows unless they are named seconds.

A cache that is still filling at an even pace, and has dropped nothing, gives the very samples that a leak
gives. Only size and time can tell the two apart, so a warning waits as long as its promise allows: to come
before 15 MiB have leaked, which is 30 samples at the default interval.
"""

from collections import namedtuple

_MIB = 1 << 20

# --- How much, and how steadily ---
# `sure_bytes` must be left when SIZE_ERRORS standard errors are taken off. The survivors come from so many
# `separate_windows`, since fewer are a few steps and no trend. Each quarter of the time has its
# `quarter_share` of them, which a burst lacks. And the later half is short of the earlier by at most
# `slowing_errors` standard errors, or by SLOWING_SHARE of both: a key space that saturates is short by more.
Bar = namedtuple("Bar", ["sure_bytes", "separate_windows", "quarter_share", "slowing_errors"])
SIZE_ERRORS, SLOWING_SHARE = 2.0, 0.05
# That is 18 samples, or 9 MiB, at the default interval. A leak of 15 MiB has fewer in one run of 140, and a
# cache of 3 MiB has as many in one of 17,000.
LEAK = Bar(4.7 * _MIB, 8, 0.08, 1.25)
# One of a cache's many callers may have freed nothing by chance. So on a cache's lines it takes 21 samples.
LEAK_BESIDE_A_CACHE = LEAK._replace(sure_bytes=5.9 * _MIB)
# What a leak's own lines must show before strays are added: 8 samples, of which less evenness can be asked.
CORE = Bar(1.15 * _MIB, 5, 0.02, 1.75)
# A process that keeps less than this is not looked at, which leaves idle workers alone.
LEAST_WATCHED_BYTES = 3 * _MIB

# --- How long ---
# Most warm-up is over sooner.
LEAST_WINDOWS = 10
# Caches fill faster than most leaks grow. Faster growth than this waits longer, in proportion and up to a
# most, unless the limit is that near. It passes 15 MiB in about the least time anyway.
FAST_BYTES_PER_WINDOW, MOST_WINDOWS = 1.2 * _MIB, 24
# Growth in which no line has this share waits the most too. A leak has few lines, a cache may have many.
LEAST_CHIEF_SHARE = 0.2
# A job that loads its input uses this share of a core, even with a slow disk. It keeps this share of all
# that it allocates, or so much for each second of the processor. A service keeps a few percent.
LOADING_CORES, LOADING_SHARE, LOADING_BYTES_PER_CPU_SECOND = 0.3, 0.15, 8 * _MIB
# On a crowded machine it gets less, but it runs or waits to run for this share of the time.
NEVER_ASLEEP = 0.85
# What goes on so for this long is told all the same: a training loop may keep each batch.
LOADING_WINDOWS = 60

# --- Which survivors count ---
# Only those that are this much older than any block of their line was when it was freed. Lifetimes stretch
# with the load, and the longest that was sampled is short of the longest that there is.
LIFETIME_MARGIN = 1.5
# Where blocks live for windows until they are freed, the long-lived few may be chance, and count less.
TURNOVER_DISCOUNT = 0.35
# A freed block that was this many doublings larger says nothing: it is the table of the dict that leaks.
TABLE_DOUBLINGS = 3
# A stack has stopped growing if, at the pace of its last survivors, its pause has less than this chance.
PACE_SURVIVORS, STOPPED_CHANCE = 6, 0.005
# A line is left out if its survivors all came so early, or so late, that this is the chance of it.
STAGE_CHANCE = 0.02
# A function is charged with what it calls, through so many of the user's frames. Beyond is the main loop.
CALLER_DEPTH = 4
# A line adds to its function only with so many survivors, since any line may keep one thing for good.
LEAST_LINE_SURVIVORS = 2
# Lines that have freed so many each make it unlikely, by e to this power, that a like one has freed none.
# It must be very unlikely, since a cache may have dozens of lines and callers, and each is tested all day.
FREED_FOR_CONTRAST = 10
# A line that keeps fewer than this is no like one: it would have freed next to none in any case.
KEPT_FOR_CONTRAST = 7
# An lru_cache that is filling is let be, if at its bound it will have less than this share of the room left,
# and less than this size.
CACHE_SHARE_OF_ROOM, LARGEST_CACHE_BYTES = 0.5, 1024 * _MIB

# --- Strays: the part of a leak that is sampled elsewhere, up to 40% of what a web framework has parsed ---
# CPython reuses only blocks whose size has at most so many bits.
STRAY_BITS = 9
# A line that has kept more than this size, and this share of the leak, grows for a reason of its own.
STRAY_LINE_BYTES, STRAY_LINE_SHARE = 2.1 * _MIB, 0.25
# More strays than this beside the leak's own lines, and those lines are not the cause.
MOST_STRAY_SHARE = 1.0

# --- Which stretch of time ---
# The group's total must have risen by this share of the growth, and by this share of it in the later half.
# In a lull a full cache drops nothing, so its entries outlive all before them, but its total stays.
NET_SHARE, LATER_NET_SHARE = 0.6, 0.15
# This share of the time may be left out at the start, in which the same line may have built something else.
WARM_UP_SHARE = 0.25

# --- What is said ---
# A label is named if this share of the leak carries it.
LABEL_SHARE = 0.6
# Growth of which this share comes from where a told leak does is that leak.
SAME_LEAK_SHARE = 0.25
# A leak that has doubled in size, but not in age, must have done so beyond so many standard errors.
DOUBLING_ERRORS = 1.5

# --- What it may cost ---
# A group with so few survivors that count, such as a full cache, can't have enough within so many windows.
FEW_SURVIVORS, REST_WINDOWS = 4, 3.5
# A leak that has been told of is tested again when it is older by this share.
REST_SHARE = 0.05
# A search that takes more CPU time than this is followed by a rest so many times as long as the excess.
FREE_SEARCH_SECONDS, REST_PER_SECOND = 0.01, 500

# --- What is remembered ---
# Stacks that have no survivors are kept for their lifetimes, up to this number.
MOST_EMPTY_STRANDS = 4096
# Old readings are thinned until their gaps are this share of their age. A month leaves about a hundred.
GAP_SHARE_OF_AGE, POINTS_BETWEEN_THINNINGS = 0.1, 32
# Leaks that have been told of. Beyond that, the earliest may be told of again.
MOST_TOLD = 64
# Of one buffer that is resized again and again.
MOST_PIECES = 128

# --- The snapshot ---
# The line waits so many windows for its dump to be whole, but no more than so many seconds.
LINE_PATIENCE_WINDOWS, LINE_PATIENCE_SECONDS = 1.5, 60.0
# Workers write their dumps one at a time. A fork that waits keeps pages alive, so it does not wait for long.
TURN_PATIENCE_SECONDS = 120.0
# How soon the end of the dump is noticed.
POLL_SECONDS = 0.1
# One dump may take this part of `disk_budget`, so that it leaves room for an out-of-memory dump.
DUMPS_IN_BUDGET = 2
