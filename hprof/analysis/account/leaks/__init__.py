"""The verdict that a process is leaking: what leaks, how fast, and how long the process has left."""
