"""Recorder files, as in docs/internals/recorder-format.md."""
