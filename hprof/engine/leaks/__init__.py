"""What a plugin needs to warn of a leak: the survivors, the user's lines, a snapshot, and `hprof_leak`."""
