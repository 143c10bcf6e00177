"""How long a request that could never fit stops the other threads, against a plain fork."""

import json

from benchmarks.harness import PYTHON, WORKLOADS, Figure, ratio, run


def measure(quick: bool) -> list[Figure]:
    millions, rounds = (2, 5) if quick else (10, 7)
    times = json.loads(run([PYTHON, WORKLOADS / "refused_request.py", millions * 10**6, rounds]).stdout)
    name = f"A caught MemoryError with {millions}M objects: pause against a fork"
    note = f"{min(times['request']) * 1000:.1f} ms and {min(times['fork']) * 1000:.1f} ms"
    return [Figure(name, ratio(times["request"], times["fork"]), target=1.5, note=note)]
