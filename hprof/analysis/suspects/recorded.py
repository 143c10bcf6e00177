"""The suspects of a recorder file, which has each site's sums and times, but no samples."""

from collections import defaultdict

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.rss.resident_sites import resident_sites
from hprof.analysis.suspects import thresholds
from hprof.analysis.suspects.course import Course, late_rise_of, rise_of
from hprof.analysis.suspects.growth import Growth
from hprof.analysis.suspects.lines import Lines
from hprof.analysis.suspects.ranking import ranked
from hprof.analysis.suspects.suspect import Suspect
from hprof.analysis.suspects.unowned import lines_of
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame, Site


def from_recorder(contents: Contents, blocks: Blocks) -> list[Suspect]:
    """A line grows if it reached new peaks until lately, and the process rose with it as in a leak."""
    sites = resident_sites(contents, blocks.profile.live_sites())
    suspects = lines_of(sites, Lines(contents, blocks.user_code))
    spans: dict[tuple[Frame, ...], list[int]] = defaultdict(list)
    lives: dict[tuple[Frame, ...], int] = defaultdict(int)
    table = contents.table("site_times")
    for number, life, *span in zip(
        *(table[name].tolist() for name in ("stack", "longest_life_ns", "first_ns", "peak_ns")), strict=True
    ):
        spans[stack := blocks.profile.stack(number)] += span
        lives[stack] = max(lives[stack], life)
    timeline = contents.table("timeline")
    times, live, rss = timeline["time_ns"], timeline["live_bytes"], timeline["rss_bytes"]
    end, replacing = int(times.max(initial=0)), []
    for suspect in suspects:
        known = [time for site in suspect.sites for time in spans[site.stack]]
        if not known or not len(times) or suspect.course is Course.IMPORTED:
            continue
        start, stop = min(known), max(known)
        if stop == start or end - stop > (end - start) * thresholds.LONGEST_PAUSE:
            continue
        growth, rise = (
            Growth(start, stop, suspect.bytes),
            rise_of(times[times >= start], live[times >= start], end),
        )
        # The start-up, or a cache that filled, may hide a leak at first.
        late = 2 * max(late_rise_of(times, sizes, start, end) for sizes in (live, rss))
        if _replaces(suspect.sites[0], lives[suspect.sites[0].stack], end - start):
            replacing.append((suspect, growth, min(rise, late)))
        elif max(rise, late) >= suspect.bytes / 2:
            _grows(suspect, growth)
    # A full cache reaches new peaks by chance. So it needs a rise that goes on, and that no leak explains.
    explained = sum(each.bytes for each in suspects if each.is_growing)
    for suspect, growth, rise in replacing:
        if rise - explained >= suspect.bytes / 2:
            _grows(suspect, growth)
    return ranked(suspects, sum(site.live_bytes for site in sites))


def _replaces(site: Site, longest_life_ns: int, span_ns: int) -> bool:
    """Whether it frees blocks that it has kept for a while."""
    has_freed = site.allocated_bytes - site.live_bytes > site.live_bytes * thresholds.FREED_SHARE
    return has_freed and longest_life_ns >= span_ns / thresholds.STRETCHES


def _grows(suspect: Suspect, growth: Growth) -> None:
    suspect.course, suspect.is_growing, suspect.growth = Course.GROWING, True, growth
