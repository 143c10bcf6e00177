"""What a running process's recorder file says of it."""

import contextlib

from hprof.analysis.queries.outlook import outlook_of
from hprof.analysis.queries.service import Standing
from hprof.cli._remote.family import Member, recorder_of
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.recorder.reader import read_recorder
from hprof.errors import DumpError


def recorded(member: Member) -> Contents | None:
    if path := recorder_of(member):
        with contextlib.suppress(DumpError):
            return read_recorder(path)
    return None


def standing_of(member: Member, contents: Contents | None) -> Standing:
    facts = {"rss_bytes": member.rss_bytes}
    if contents is not None:
        with contextlib.suppress(DumpError):
            outlook = outlook_of(contents)
            return Standing(contents.record("process") | facts, outlook, outlook.pace)
    return Standing(facts)
