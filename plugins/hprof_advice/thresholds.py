"""The numbers by which advice is given."""

from typing import Final

# Less is not worth a change to the code, and the bare interpreter could "save" a part of it.
LEAST_BYTES: Final = 4 << 20
LEAST_SHARE: Final = 0.02  # of the resident memory

# So many objects are sampled for each least saving, and so many of a group are looked at: an error near 3%.
SAMPLES: Final = 1000
# The items that are read of all the sampled lists of a group, and the least that are read of each.
ITEMS: Final = 32_000
LEAST_ITEMS: Final = 32

# A few objects of a class are no records, however large their attributes' tables are.
LEAST_RECORDS: Final = 1000
# Nobody lists more fields than this in a class.
MOST_FIELDS: Final = 100
# A change of type must suit nearly all the objects that one line makes.
NEARLY_ALL: Final = 0.9

# Shorter lists are points or rows, for which an array each is no remedy.
LEAST_NUMBERS: Final = 16

# A table that has only grown is at most three times as large as a copy would be.
LEAST_SLACK: Final = 4
# Code that makes containers late has to check for None, which pays only if most stay empty.
LEAST_EMPTY_SHARE: Final = 0.5

# With fewer sampled copies, the estimate is off by more than a quarter too often.
LEAST_COPIES: Final = 24
# What the table that shares values takes for each, as a dict of strings does on average.
BYTES_TO_SHARE: Final = 32
# The values of a sample are told as those of the whole if no more than this share of it was seen only once.
MOST_UNSEEN_SHARE: Final = 0.01

# Past this share of sampled rows whose value came up once, a sample can't tell how many values there are.
MOST_SINGLE_SHARE: Final = 0.2
# A column with less of its frame's saving is not worth naming.
LEAST_COLUMN_SHARE: Final = 0.05

# Copying pays if the views have at most this share of their base.
MOST_VIEWED_SHARE: Final = 0.5
