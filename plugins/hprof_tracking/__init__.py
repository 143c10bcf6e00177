"""The tracking plugin."""
