"""A shop with four front ends, each of which has a leak of its own. Nothing here knows of hprof."""
