"""Limits, mounts, /proc and the output folder: for the engine and the commands alike."""
