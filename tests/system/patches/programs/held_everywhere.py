"""Leaves an object in each place that only the interpreter's private state leads to, and then waits."""

import atexit
import codecs
import ctypes
import json
import os
import sys
import threading

HOARD = [b"x" * 20_000 + b"%d" % n for n in range(1000)]


class Holder:
    def __init__(self, place):
        self.contents = bytes(5000)
        IDS[place] = id(self)

    def __call__(self, *_):
        return None


def hold_in_thread():
    in_thread = Holder("in_thread")  # noqa: F841
    has_begun.set()
    threading.Event().wait()


def main():
    line = f"{json.dumps(IDS)}\n".encode()
    libc = ctypes.PyDLL(None)  # its calls keep the GIL
    libc.write(1, line, len(line))
    if sys.argv[1] == "with the GIL":
        libc.getchar()
    sys.stdin.read()


IDS = {}
atexit.register(Holder("atexit"))
codecs.register(Holder("codec search functions"))
os.register_at_fork(before=Holder("fork handlers"))
sys.addaudithook(Holder("audit hooks"))
sys.monitoring.register_callback(4, sys.monitoring.events.LINE, Holder("sys.monitoring callbacks"))
has_begun = threading.Event()
threading.Thread(target=hold_in_thread, name="holding", daemon=True).start()
has_begun.wait()
main()
