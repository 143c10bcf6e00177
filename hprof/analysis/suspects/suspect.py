"""What is known of one suspect."""

from dataclasses import dataclass, field

import numpy as np

from hprof.analysis.allocations.blocks import Rows
from hprof.analysis.owners.type_counts import TypeCount
from hprof.analysis.suspects.advice import Advice
from hprof.analysis.suspects.course import Course
from hprof.analysis.suspects.growth import Growth
from hprof.dumpfile.model import Frame, Site


@dataclass(eq=False)
class Suspect:
    """`count` objects of `type`, with `length` entries in all, hold the bytes: `path[holder_step]`."""

    kind: str
    type: str
    bytes: int
    rows: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    count: int = 0
    length: int = 0
    bound: int | None = None  # the most entries that the holders take, in the unit of `length`
    address: int | None = None
    path: list[str] = field(default_factory=list)
    holder_step: int = 0
    other_paths: list[list[str]] = field(default_factory=list)
    stored_at: Frame | None = None  # the user's line that stores into the holder
    made_of: list[TypeCount] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)  # keys and values, unless the dump is private
    sites: list[Site] = field(default_factory=list)
    all_sites: list[Site] = field(default_factory=list)  # if a filter has left only some in `sites`
    advice: list[Advice] = field(default_factory=list)  # the remedy to try first leads
    growth: Growth | None = None
    course: Course = Course.UNSAMPLED
    workers: int = 0  # that made the copies, if its kind is "copied"
    is_growing: bool = False
    may_grow: bool = False  # the evidence points that way, but is too little
    is_chain: bool = False
    is_hidden_cycle: bool = False
    ring_steps: int = 0  # so many steps at the start of `path` go around that cycle
    cut: str = ""  # where to cut it
    is_frozen: bool = False
    is_being_built: bool = False  # C code is still building it
    is_estimate: bool = False  # its objects are known only from samples
