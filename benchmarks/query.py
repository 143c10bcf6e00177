"""The manual's recipes for `hprof query` on a dump of shop_heap.py, each as a command of its own."""

import json
import re
import tempfile
from pathlib import Path

from benchmarks.harness import PYTHON, WORKLOADS, Figure, Run, installed, run

_RECIPES = Path(__file__).parents[1] / "docs/how-to/query-a-dump.md"


def measure(quick: bool) -> list[Figure]:
    """CPU time is that of all DuckDB's threads together, so the wait is shorter."""
    if not installed("duckdb"):
        return []
    wanted, label = (2_000_000, "2M") if quick else (20_000_000, "20M")
    recipes = re.findall(r"^### ([^\n]*).*?```sql\n(.*?)```", _RECIPES.read_text(), re.MULTILINE | re.DOTALL)
    with tempfile.TemporaryDirectory() as folder:
        dump, cache = Path(folder, "shop.hpdump"), Path(folder, "cache")
        run([PYTHON, WORKLOADS / "shop_heap.py", wanted, dump])

        def ask(sql: str) -> Run:
            done = run([PYTHON, "-m", "hprof", "query", dump, sql, "--json"], {"XDG_CACHE_HOME": str(cache)})
            if not json.loads(done.stdout):
                raise RuntimeError(f"nothing answers to {sql}")
            return done

        first = ask(recipes[0][1])
        index_bytes = sum(file.stat().st_size for file in cache.rglob("*"))
        later = [(title, ask(sql)) for title, sql in recipes]
    note = f"{first.peak_rss_bytes / 2**20:,.0f} MiB at most; its index takes {index_bytes / 2**20:,.0f} MiB"
    return [
        Figure(f"first query, {label} objects: CPU", first.cpu_seconds, "s", note=note),
        *(
            Figure(f"{title}, {label} objects: CPU", done.cpu_seconds, "s", target=None if quick else 2)
            for title, done in later
        ),
    ]
