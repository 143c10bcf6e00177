"""The numbers by which advice is chosen, and by which data counts as the user's."""

from typing import Final

# The text is read in a hurry. A change to the code is not worth less than this share of the resident memory.
LEAST_TOLD_SHARE: Final = 0.05
MOST_TOLD: Final = 3
# A plugin may have something to say of every object, and nobody reads that.
MOST_PIECES: Final = 100
# One or two samples may be of a stray object that has the same path.
LEAST_WITNESSES: Final = 3
# So many samples' stacks are looked at: enough to tell what most of them are.
MOST_WITNESSES: Final = 200
