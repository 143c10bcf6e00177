"""Requests from other processes, such as `hprof snapshot` and `hprof top`."""
