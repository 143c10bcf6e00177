"""The spaces plugin."""
