"""A suspect for each allocator that keeps much free memory."""

from collections.abc import Iterator

from hprof.analysis.allocations.profile import Profile
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.rss.arrow_pool import ArrowPool
from hprof.analysis.rss.holes import malloc_holes, mimalloc_spare_bytes, pymalloc_holes
from hprof.analysis.rss.thresholds import LEAST_FREE_BYTES
from hprof.analysis.suspects.advice import Advice
from hprof.analysis.suspects.free import remedies, thresholds
from hprof.analysis.suspects.free.churn import churn_of, is_from_python, is_pooled, shared_out
from hprof.analysis.suspects.free.survivors import Survivors, survivors_of
from hprof.analysis.suspects.suspect import Suspect
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Site


def free_suspects(contents: Contents, tree: Ownership | None = None) -> Iterator[Suspect]:
    """`type` is the allocator, and `count` its arenas if they are known. `path` leads to the survivors.

    `sites` are those that allocated what is now free, which have no live blocks, and then the survivors'.
    """
    least = max(LEAST_FREE_BYTES, contents.record("process").get("rss_bytes", 0) * thresholds.LEAST_SHARE)
    pool, spare = ArrowPool(contents), mimalloc_spare_bytes(contents)
    is_pythons = is_pooled if spare is None else is_from_python

    def suspect(
        allocator: str,
        amount: int,
        arenas: int,
        sites: list[Site],
        survivors: Survivors,
        advice: list[Advice],
    ) -> Suspect:
        sites = [*sites, *(tree.blocks.sites(survivors.rows) if tree else ())]
        return Suspect(
            "free", allocator, amount, count=arenas, path=survivors.path, sites=sites, advice=advice
        )

    if (free := (malloc := malloc_holes(contents)).all.bytes) >= least:
        arenas = _notable(malloc.by_arena)
        churn = churn_of(
            contents, free, arenas, lambda site: not is_pythons(site) and not pool.has_pages_of(site)
        )
        survivors = survivors_of(malloc.all.pins, tree)
        advice = remedies.for_malloc(malloc, churn.fall_bytes, survivors)
        yield suspect("glibc's malloc", free, arenas, churn.sites, survivors, advice)
    holes, arenas = pymalloc_holes(contents)
    if holes.bytes >= least:
        survivors = survivors_of(holes.pins, tree)
        sites = churn_of(contents, holes.bytes, 1, is_pythons).sites
        if spare is None:
            advice = remedies.for_pymalloc(holes.bytes, survivors)
            yield suspect("pymalloc", holes.bytes, arenas, sites, survivors, advice)
        else:
            advice = remedies.for_mimalloc(holes.bytes, spare, survivors)
            yield suspect("Python's mimalloc", holes.bytes, 0, sites, survivors, advice)
    if (free := pool.free_bytes) >= least:
        pages = [
            (site, site.live_bytes) for site in Profile(contents).live_sites() if pool.has_pages_of(site)
        ]
        advice = remedies.for_arrow(pool)
        yield Suspect("free", f"Arrow's {pool.allocator}", free, sites=shared_out(free, pages), advice=advice)


def _notable(by_arena: list[int]) -> int:
    least = sum(by_arena) / max(len(by_arena), 1) * thresholds.LEAST_ARENA_SHARE
    return sum(amount > least for amount in by_arena)
