"""A Celery application whose broker is a folder. As a script, it passes on one request a line.

That broker lets a file be read while it is written, so each message is moved into place when whole.
"""

import json
import sys
import time
from pathlib import Path

import celery
import service

DRAFTS, QUEUE, ANSWER = Path("drafts"), Path("queue"), Path("answer")
for folder in (DRAFTS, QUEUE):
    folder.mkdir(exist_ok=True)
app = celery.Celery(broker="filesystem://")
app.conf.broker_transport_options = {
    "data_folder_in": str(QUEUE),
    "data_folder_out": str(DRAFTS),
    "polling_interval": 0.01,
}
app.conf.worker_prefetch_multiplier = 0


@app.task(name="handle")
def handle(leak_in):
    Path("draft").write_text(json.dumps(service.handle(leak_in)))
    Path("draft").rename(ANSWER)


if __name__ == "__main__":
    for line in sys.stdin:
        handle.delay(int(line))
        for message in DRAFTS.iterdir():
            message.rename(QUEUE / message.name)
        deadline = time.monotonic() + 60
        while not ANSWER.exists() and time.monotonic() < deadline:
            time.sleep(0.005)
        print(ANSWER.read_text(), flush=True)
        ANSWER.unlink()
