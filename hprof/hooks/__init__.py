"""Hook specifications, event types and the guarded plugin manager."""
