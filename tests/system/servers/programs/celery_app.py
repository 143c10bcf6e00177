"""A Celery application whose broker and results are folders. As a script, it passes on one request a line."""

import json
import os
import sys

import celery
import service

for folder in ("queue", "results"):
    os.makedirs(folder, exist_ok=True)
app = celery.Celery(broker="filesystem://", backend=f"file://{os.path.abspath('results')}")
app.conf.broker_transport_options = {
    "data_folder_in": "queue",
    "data_folder_out": "queue",
    "polling_interval": 0.01,
}
app.conf.worker_prefetch_multiplier = 0
handle = app.task(name="handle")(service.handle)

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(handle.delay(int(line)).get(timeout=60, interval=0.01)), flush=True)
