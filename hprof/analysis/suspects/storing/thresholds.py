"""The numbers behind a storing line. Where they leave doubt, no line is named."""

# Any line that stores now and then may happen to cause one growth.
LEAST_GROWTHS = 2
# Of a container's growths since a line first caused one, and of the containers that name a line.
LEAST_AGREEMENT = 0.8

# A line that fills many containers is followed in about ten of a thousand. Fewer may be exceptions.
ENOUGH_CONTAINERS = 4
# A container of less than this share of the typical length does not speak for the holder.
LEAST_SHARE_OF_TYPICAL = 0.5
# A part of the holder speaks for it only if it holds most of the bytes.
LEAST_SHARE_OF_HOLDER = 0.5
# Many parts speak for it only if each grew for this share of its time. Else they were built, and then stored.
LEAST_SHARE_OF_TIME = 0.1

# One sample is too few to show that the program has turned to other work.
LEAST_SAMPLES = 2
# How seldom chance alone may explain samples that contradict the growths. Each costs so many right answers.
MOST_CHANCE = 0.005
# If the growths cover nearly all entries, the line stored them, however long before they were allocated.
MOST_UNSEEN_SHARE = 0.25
# Entries differ in size, so the older ones may hold less than their share of the bytes, but not under half.
LEAST_SHARE_OF_EXPECTED = 0.5

# Entries of one line differ in size, but several in a row are seldom below this share of the average.
LEAST_SHARE_OF_AVERAGE = 0.2
# About what an entry takes of its container's table.
TABLE_BYTES_EACH = 32
# An entry that leads to more objects is taken to be large, which bounds the search.
MOST_OBJECTS_IF_SMALL = 200
