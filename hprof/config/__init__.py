"""Options, the sources of their values, and live reload."""
