"""flamegraph.pl draws collapsed stacks with the same total for each frame."""

import html
import re
from collections import Counter

AS_DRAWN = str.maketrans("<>", "()")  # flamegraph.pl keeps these out of its SVG


def test_totals_by_frame(dump, export, viewer):
    picture = viewer("flamegraph", "--minwidth=0", "--countname=bytes", export(dump, "a.folded"))
    drawn, expected = Counter(), Counter()
    for name, size in re.findall(r"<title>(.*) \(([\d,]+) bytes, [\d.]+%\)</title>", picture):
        drawn[html.unescape(name)] += int(size.replace(",", ""))
    for site in dump.sites():
        expected["all"] += site.live_bytes
        for function, file, line, _ in site.stack:
            if line:
                expected[f"{function} ({file}:{line})".translate(AS_DRAWN)] += site.live_bytes
    assert {name: drawn[name] for name in expected} == expected
    assert len(expected) > 3
