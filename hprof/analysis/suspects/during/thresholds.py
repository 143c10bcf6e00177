"""When labels are worth telling."""

from typing import Final

# With this standard error there are about four samples. Fewer can share a label by chance.
MOST_ERROR_FOR_LABELS: Final = 0.5
# Samples that are further below a suspect's size than this can't be of all of it.
ERRORS_IF_ALL_SAMPLED: Final = 4
# A label with less of a suspect is not where to look.
LEAST_SHARE_OF_LABEL: Final = 0.1
