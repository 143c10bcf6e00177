"""How many of a type's holders are told."""

# The page gives so many holders of each type, and none that is this small beside the first.
MOST_HOLDERS_OF_A_TYPE = 3
LEAST_HOLDER_SHARE = 0.05
