"""The dump plugin."""
