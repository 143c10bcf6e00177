"""The numbers behind the plugin's verdicts, each with its reason."""

_KIB, _MIB = 1 << 10, 1 << 20

# Bytes between samples. A ranking must be cheap; a baseline fails tests, so it pays for smaller errors.
RANKING_INTERVAL = 10 * _KIB
BASELINE_INTERVAL = 4 * _KIB

# Less than this is a few samples, and about what the interpreter keeps of code that runs for the first time.
LEAST_LEFT = 64 * _KIB
# Of thousands of tests, some show that much by chance. So half of it must remain after so many errors.
LEFT_ERRORS = 2
# A line or a cache that gains in this many tests gains with every use, however little each time.
MANY_TESTS = 10
# What such a line must have gained in all, so that a wide search does not turn up chance.
LEAST_SPREAD = 2 * LEAST_LEFT
# CPython reuses dead tuples, lists and dicts, so pytest's record of a test is partly in the test's blocks.
LARGEST_REUSED = 256
REUSED_PER_TEST = _KIB

# A cache that gains more keys than this in one test grows with its input. A library's may gain more:
# one traceback has the source of some dozens of files read.
MOST_OWN_KEYS = 8
MOST_LIBRARY_KEYS = 64
# A cache that holds no more entries than this is bounded in practice, and not only on paper.
MOST_BOUND = 1024
# A cache explains the memory of its misses only if it holds this share. Samples and sizes both err.
HELD_SHARE = 0.5
# What a cache takes for an entry beside its value: a short key, a link and a slot.
KEY_BYTES = 256
# Objects to visit when a cache is weighed, which bounds the time that it takes.
MOST_VISITS = 500_000
# OpenSSL and its like set up less than this. A ranking takes no snapshot to learn who owns so little.
LIBRARY_SET_UP = 512 * _KIB

# Compiling a module or growing one of the interpreter's tables takes up to this, in whichever test is first.
LEAST_PEAK = 2 * _MIB
# hprof counts a block of the first size as far as it is resident. glibc maps one of the second anew always.
LARGE_BLOCK = _MIB
ALWAYS_FRESH = 32 * _MIB
# A snapshot costs a fork and an analysis, so only a peak of this size gets one.
# It gets another each time that it has grown by the step.
LEAST_PEAK_WITH_OWNERS = 8 * _MIB
PEAK_STEP = 1.3
LOOK_SECONDS = 0.01

# A test has grown if it is this much above its baseline, and this many standard errors above that.
GROWTH_SHARE = 0.2
STANDARD_ERRORS = 4

# Rows of each ranking, and how many of the highest peaks get their lines and owners.
ROWS = 10
EXPLAINED_PEAKS = 3
