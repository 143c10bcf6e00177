"""The sampling plugin."""
