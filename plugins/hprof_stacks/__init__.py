"""The stacks plugin."""
