import io
import logging


def run_job(n):
    log = logging.getLogger(f"jobs.{n}")
    log.propagate = False
    log.handlers = [logging.StreamHandler(io.StringIO())]
    log.warning("job %d said: %s", n, "all is well. " * 400)


for n in range(4000):
    run_job(n)
print("done")
