"""The numbers behind `%hprof` and `%%hprof`."""

# A holding is told if it has both. Less than two samples' worth may be chance, and is not worth freeing.
LEAST_BYTES = 1 << 20
LEAST_SHARE = 0.01
# Outside the notebook, an idle kernel has a few MiB under each of many modules, and showing a first
# traceback adds as much. Its user can do nothing about those.
LEAST_BYTES_ELSEWHERE = 6 << 20
# More would not fit on a screen.
MOST_HOLDINGS = 6
MOST_LINES = 3
MOST_STEPS = 6
# A path goes on while so few objects hold so much of what is below it.
FEW_CHILDREN = 4
MOST_OF_IT = 0.6
# A longer path is going down a linked list.
DEEPEST = 14
# A line or a type with less of a holding's bytes would only distract.
LEAST_LINE_SHARE = 0.1
# The lines of a cell's peak are told if so much of the peak is gone by the end.
LEAST_PASSING_SHARE = 0.1
