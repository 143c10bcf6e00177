"""The classes of a dump: what they derive from, and which of them a name means."""
