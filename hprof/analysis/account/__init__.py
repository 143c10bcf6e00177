"""Which process of a folder matters, how it ended, and all that is worked out from its files."""
