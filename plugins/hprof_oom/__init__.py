"""The oom plugin."""
