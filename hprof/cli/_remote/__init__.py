"""The ways in which a command reaches another process."""
