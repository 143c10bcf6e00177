"""What runs in the profiled process: life cycle, event pump, snapshots, limits, fork and control."""
