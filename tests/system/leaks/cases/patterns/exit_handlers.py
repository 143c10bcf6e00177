import atexit
import functools


def flush(spool):
    spool.clear()


def open_spool(n):
    spool = [b"%06d" % i * 50 for i in range(n, n + 40)]
    atexit.register(functools.partial(flush, spool))


for n in range(2500):
    open_spool(n)
print("done")
