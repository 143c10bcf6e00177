"""The answer of `hprof why` for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from hprof.report import layout
from hprof.report.formatting import size
from hprof.report.layout import labelled, wrapped_path

_ROWS = 8


def render_why(what: str, holdings: Sequence[Mapping[str, Any]], total: int) -> str:
    """`total` is the number of objects asked about."""
    lines = [f"hprof: what keeps {what} alive" if total == 1 else f"hprof: what keeps {total:,} {what} alive"]
    for holding in holdings[:_ROWS]:
        who = f"{holding['count']:,} {holding['type']}, holding"
        if holding["estimated"]:
            who = f"{who} about" if holding["count"] == 1 else f"about {who}"
        lines += [
            "",
            f"  {who} {size(holding['retained_bytes'])}",
            *layout.kept_by(holding["kind"], holding["path"], holding["cut"]),
        ]
        for other in holding["other_paths"]:
            lines += labelled("and by", wrapped_path(other))
        lines += labelled("examples", holding["examples"])
        lines += layout.allocated(holding["sites"], 2)
        lines += labelled("id" if holding["count"] == 1 else "such as", [f"{holding['id']:#x}"])
    if (rest := total - sum(holding["count"] for holding in holdings[:_ROWS])) > 0 and len(holdings) > _ROWS:
        lines += ["", f"  and {rest:,} more, by other paths"]
    return layout.finished(lines)
