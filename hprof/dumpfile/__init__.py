"""The dump and recorder formats: read, write, validate."""
