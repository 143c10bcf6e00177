"""hprof's own plugin labels Dask's tasks. The test is here because this suite has Dask."""

import subprocess
import sys

PROGRAM = """
import hprof
profiler = hprof.start()
import dask, distributed

def load(number):
    block = bytes(size := 32 << 20)
    return {each.labels for each in hprof.current().sampler.samples() if size <= each.size < size + 4096}

async def fetch(number):
    return load(number)

def show(found):
    print(*(f"{key}={value}" for labels in found for key, value in labels))

show(dask.delayed(load)(1).compute(scheduler="threads"))
show(dask.get({("read-csv-" + "ab12" * 8, 3): (load, 1)}, ("read-csv-" + "ab12" * 8, 3)))
on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
with distributed.Client(processes=False, n_workers=1, threads_per_worker=1, **on_loopback) as client:
    show(client.submit(load, 2).result())
    show(client.submit(load, 3, key="order_20394").result())
    show(client.submit(fetch, 4).result())
"""


def test_a_task_has_the_prefix_of_its_key(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    expected = ["task=load", "task=read-csv", "task=load", "task=order_#", "task=fetch"]
    assert done.stdout.splitlines() == expected, done.stderr
