"""Owners of blocks in Arrow's own allocators, which only C++ structures lead to."""

import pytest

import hprof
from running import python

PROGRAM = """
    import gc, sys, time, hprof
    hprof.start({"dump.peak": False})
    import numpy as np, pyarrow as pa, pyarrow.compute as pc, pyarrow.dataset as ds, pyarrow.parquet as pq

    if "WHOLE" in sys.argv:
        WHOLE = pa.table({"number": pc.add(pa.array(np.arange(4_000_000)), 1)})
        PART = WHOLE.slice(5, 10)
    else:
        schema = pa.schema([(f"sensor{i}", pa.float64()) for i in range(5)])
        with pq.ParquetWriter("readings.parquet", schema, compression="none", use_dictionary=False) as writer:
            for _ in range(50):  # so many that the pool's rounding is small beside them
                writer.write_table(pa.table([np.random.default_rng(0).random(100_000)] * 5, schema=schema))
        del writer
        STREAM = ds.dataset("readings.parquet").to_batches(
            batch_size=20_000, batch_readahead=0, fragment_readahead=0
        )
        for _ in range(120):
            next(STREAM)

    def settled_bytes():
        "Arrow's threads read ahead, and let go, in their own time."
        seen = [-1]
        while len(seen) < 6 or len(set(seen[-6:])) > 1:
            seen.append(pa.total_allocated_bytes())
            time.sleep(0.1)
        pa.default_memory_pool().release_unused()
        with open("/proc/self/status") as status:
            resident = next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))
        return np.array([resident, seen[-1]])

    before = settled_bytes()
    hprof.snapshot("heap.hpdump")
    for name in sys.argv[1:]:
        del globals()[name]
        gc.collect()
        # mimalloc may keep some freed pages even so, and then only Arrow's own count falls.
        print(max(before - (before := settled_bytes())))
"""


@pytest.mark.parametrize("allocator", ["mimalloc", "jemalloc"])
@pytest.mark.parametrize("names", [["STREAM"], ["WHOLE", "PART"]], ids=["a scanner", "a table and its slice"])
def test_dropping_the_owners_frees_what_one_of_them_was_said_to_keep(tmp_path, allocator, names):
    freed = python(tmp_path, PROGRAM, *names, env={"ARROW_DEFAULT_MEMORY_POOL": allocator}).stdout.split()
    suspects = hprof.load(tmp_path / "heap.hpdump").report()["suspects"]
    (kept,) = (
        each for each in suspects if each["kind"] == "retained" and each["path"][1].split()[0] in names
    )
    assert 16 << 20 < 0.8 * kept["retained_bytes"] <= sum(map(int, freed))
