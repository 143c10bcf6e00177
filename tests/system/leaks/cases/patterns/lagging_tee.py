import itertools


def read_records():
    for n in range(80_000):
        yield {"id": n, "line": f"{n:0200d}"}


records, audit = itertools.tee(read_records())
total = sum(record["id"] for record in records)
print("done")
