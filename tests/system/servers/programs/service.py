"""What the Flask and FastAPI services share. Neither knows of hprof."""

import os

SESSIONS = {}


def remember(count):
    for _ in range(count):
        SESSIONS[len(SESSIONS)] = os.urandom(30_000)


def handle(leak_in):
    """Only the worker whose pid is asked for leaks."""
    if leak_in == os.getpid():
        remember(100)
    return {"pid": os.getpid(), "sessions": len(SESSIONS), "work": len([str(n) for n in range(2000)])}
