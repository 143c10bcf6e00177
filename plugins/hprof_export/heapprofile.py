"""Chrome DevTools' sampling heap profile: live bytes by stack."""

import json
from collections import Counter
from typing import BinaryIO

import hprof

from . import needs
from .call_tree import CallTree


def write(dump: hprof.Dump, stream: BinaryIO) -> None:
    tree = CallTree()
    live: Counter[int] = Counter()
    for site in needs.sites(dump):
        if site.live_bytes:
            live[tree.add(site.stack)] += site.live_bytes
    scripts = {"": 0}
    stream.write(b'{"head":')
    for call, follows in tree.tour():
        if call is None:
            stream.write(b"]}")
            continue
        frame = tree.frames[call]
        # DevTools merges frames by function, script and line, and counts lines from 0.
        place = {
            "functionName": frame.function,
            "scriptId": str(scripts.setdefault(frame.file, len(scripts))),
            "url": frame.file,
            "lineNumber": frame.line - 1,
            "columnNumber": 0 if frame.line else -1,
        }
        fields = (b"," * follows, json.dumps(place).encode(), live[call], call + 1)
        stream.write(b'%s\n{"callFrame":%s,"selfSize":%d,"id":%d,"children":[' % fields)
    samples = [
        {"size": size, "nodeId": call + 1, "ordinal": ordinal}
        for ordinal, (call, size) in enumerate(live.items(), 1)
    ]
    stream.write(b',\n"samples":%s}\n' % json.dumps(samples).encode())
