"""Questions about many types at once."""
