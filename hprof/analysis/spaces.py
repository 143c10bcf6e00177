"""The tree of spaces, which adds up to the process's RSS, and its one-line summary."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from hprof.analysis.profile import Profile
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Site
from hprof.dumpfile.schema import SAMPLE_KINDS

Node: TypeAlias = dict[str, Any]

_MIB = 1 << 20
_FIGURES = ("size_bytes", "used_bytes", "available_bytes", "objects")
_OTHER = "other_spaces"
# Where a provider's memory may have been counted already, the likeliest first.
_LENDERS = (_OTHER, "mmap", "malloc", "python", "shared_memory", "files")
_FREE = "free in allocators"
_MAX_DEPTH = 16
_MOST_ROUNDING = 15  # what an allocator adds to a block, and an object's size leaves out


def tree(contents: Contents) -> Node:
    """The root node, or {} if the file has no spaces. Each node's children add up to its resident bytes."""
    record = contents.record("spaces")
    root = _measured(record)
    if not root:
        return {}
    for row in _rows(record, "generations"):
        _place(root, row)
    provided = _node("process")
    for row in _rows(record, "provided"):
        _place(provided, row)
    _sum_up(provided)
    _graft(root, provided)
    _sum_up(root)
    return _finish(root)


def flatten(node: Node, path: str = "") -> Iterator[tuple[str, Node]]:
    """Every node below this one with its path, such as "malloc/main heap", parents first."""
    for child in node.get("children", ()):
        yield path + child["name"], child
        yield from flatten(child, f"{path}{child['name']}/")


def untouched(contents: Contents) -> dict[int, int]:
    """For large sampled blocks, by address, the bytes that are not resident."""
    pairs = contents.record("spaces").get("untouched")
    return {
        pair[0]: pair[1]
        for pair in (pairs if isinstance(pairs, list) else ())
        if isinstance(pair, list) and len(pair) == 2 and all(map(_is_count, pair))
    }


def resident_sites(contents: Contents, sites: list[Site]) -> list[Site]:
    """For a file that does not say which blocks are untouched: sites that claim no more than RSS rose by.

    The excess is taken from sites of very large blocks, the native ones first. Libraries map such buffers
    ahead of need.
    """
    timeline = contents.table("timeline")
    if not timeline.rows or timeline["rss_bytes"][-1] == 0:
        return sites
    unsampled = max(0, int(timeline["rss_bytes"][0]) - int(timeline["live_bytes"][0]))
    rss = max(contents.record("process").get("rss_bytes", 0), int(timeline["rss_bytes"][-1]))
    excess = sum(site.live_bytes for site in sites if site.heap == "python") - (rss - unsampled)
    shares = {}
    for native in (True, False):
        total = sum(site.live_bytes for site in sites if site.native == native and _is_vast(site))
        taken = min(max(excess, 0), total)
        shares[native], excess = 1 - taken / max(total, 1), excess - taken
    return [
        site._replace(live_bytes=round(site.live_bytes * shares[site.native])) if _is_vast(site) else site
        for site in sites
    ]


def summary(contents: Contents, heap_bytes: int | None = None) -> dict[str, int]:
    """The RSS in five parts. `heap_bytes` is the size of all objects, if the file has a graph.

    A file without spaces, such as a recorder file, has only what the samples say, and "other".
    """
    root = _measured(contents.record("spaces"))
    if not root:
        return _summary_from_sites(contents, heap_bytes)
    resident = {name: node["resident_bytes"] for name, node in root["children"].items()}
    free = {name: _fragmentation(node) for name, node in root["children"].items()}
    in_use = {name: resident.get(name, 0) - free.get(name, 0) for name in ("python", "malloc", "mmap")}
    # Large objects lie in malloc's heaps beside native blocks, so the graph and the samples draw the line.
    objects = sum(in_use.values()) - _unowned_native_bytes(contents)
    if heap_bytes is not None:
        blocks = sum(space["objects"] or 0 for _, space in flatten(_finish(root)) if not space["children"])
        objects = min(objects, heap_bytes + blocks * _MOST_ROUNDING)
    objects = max(in_use["python"], objects)
    parts = {
        "objects": objects,
        "native": sum(in_use.values()) - objects,
        _FREE: sum(free.values()),
        "files": resident.get("files", 0) + resident.get("shared_memory", 0),
    }
    return parts | {"other": root["resident_bytes"] - sum(parts.values())}


def summary_line(parts: dict[str, int]) -> str:
    """Such as "Where the 300 MiB is: objects 256 · native 19 · ...". Empty if the RSS is not known."""
    total = sum(parts.values())
    if total <= 0:
        return ""
    # Rounded so that the figures add up: the largest remainders go up.
    shown = {name: size // _MIB for name, size in parts.items()}
    for name in sorted(parts, key=lambda name: -(parts[name] % _MIB))[
        : round(total / _MIB) - sum(shown.values())
    ]:
        shown[name] += 1
    figures = " · ".join(f"{name} {size:,}" for name, size in shown.items() if parts[name])
    return f"Where the {sum(shown.values()):,} MiB is: {figures}"


def fragmentation(parts: dict[str, int]) -> str | None:
    """A sentence, if much of the process is free memory that the allocators still hold."""
    free, total = parts.get(_FREE, 0), sum(parts.values())
    if free < 16 * _MIB or free < total / 4:
        return None
    return (
        f"{free / _MIB:,.0f} MiB, {free / total:.0%} of the process, is fragmentation: "
        "freed memory that the allocators can reuse, but have not returned to the system."
    )


def _summary_from_sites(contents: Contents, heap_bytes: int | None) -> dict[str, int]:
    timeline = contents.table("timeline")
    last_rss = int(timeline["rss_bytes"][-1]) if timeline.rows else 0
    rss = contents.record("process").get("rss_bytes") or last_rss
    if heap_bytes is None:
        sites = resident_sites(contents, Profile(contents).sites())
        objects = sum(site.live_bytes for site in sites if site.heap == "python" and not site.native)
        native = sum(site.live_bytes for site in sites if site.native)
    else:
        objects, native = heap_bytes, _unowned_native_bytes(contents)
    objects = min(objects, rss)
    native = min(native, rss - objects)
    return {"objects": objects, "native": native, _FREE: 0, "files": 0, "other": rss - objects - native}


def _unowned_native_bytes(contents: Contents) -> int:
    """The estimate of resident native memory that is not part of an object's size."""
    samples, owners = contents.table("samples"), contents.table("owners")
    rows = np.flatnonzero(samples["kind"] == SAMPLE_KINDS.index("native"))
    rows = rows[~np.isin(samples["address"][rows], owners["block"][owners["counted"] != 0])]
    sizes, absent = samples["size"][rows].astype(np.float64), untouched(contents)
    if absent:
        sizes -= [absent.get(address, 0) for address in samples["address"][rows].tolist()]
    return max(0, int(sizes @ Profile(contents).weights[rows]))


def _is_vast(site: Site) -> bool:
    return site.heap == "python" and site.live_bytes >= 16 * _MIB * max(site.live_count, 1)


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 0


def _rows(record: dict[str, Any], key: str) -> list[dict[str, Any]]:
    rows = record.get(key)
    rows = rows if isinstance(rows, list) else []
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get("path"), str)]


def _node(name: str) -> Node:
    """While the tree is built, children are held by name, and `given` has the figures that were stated."""
    return {"name": name, "resident_bytes": 0, "given": {}, "attributes": {}, "children": {}}


def _child(node: Node, name: str) -> Node:
    return node["children"].setdefault(name, _node(name))  # type: ignore[no-any-return]


def _place(root: Node, row: dict[str, Any]) -> None:
    node = root
    for name in row["path"].split("/", _MAX_DEPTH):
        node = _child(node, name)
    node["given"] |= {key: row[key] for key in (*_FIGURES, "fragmentation_bytes") if _is_count(row.get(key))}
    if _is_count(row.get("resident_bytes")):
        node["resident_bytes"] = row["resident_bytes"]
    attributes = row.get("attributes")
    for name, each in attributes.items() if isinstance(attributes, dict) else ():
        if isinstance(each, dict) and each.keys() == {"value", "unit"}:
            node["attributes"][name] = each


def _measured(record: dict[str, Any]) -> Node:
    rss = record.get("rss_bytes")
    if not rss or not _is_count(rss):
        return {}
    root = _node("process")
    for row in _rows(record, "measured"):
        _place(root, row)
    _sum_up(root)
    # The child that measured had touched a few pages more than its parent.
    if root["resident_bytes"] > rss:
        _shrink(root, rss)
    _child(root, _OTHER)["resident_bytes"] += rss - root["resident_bytes"]
    root["resident_bytes"] = rss
    if record.get("swapped_bytes") and _is_count(record["swapped_bytes"]):
        root["attributes"]["swapped"] = {"value": record["swapped_bytes"], "unit": "bytes"}
    return root


def _sum_up(node: Node) -> None:
    """Raise each node to the sum of its children. What a node has beyond them becomes one more child."""
    children = node["children"].values()
    for child in children:
        _sum_up(child)
    total = sum(child["resident_bytes"] for child in children)
    if children and node["resident_bytes"] > total:
        _child(node, "unspecified")["resident_bytes"] += node["resident_bytes"] - total
    node["resident_bytes"] = max(node["resident_bytes"], total)


def _fragmentation(node: Node) -> int:
    own = node["given"].get("fragmentation_bytes", 0)
    return int(min(node["resident_bytes"], own + sum(map(_fragmentation, node["children"].values()))))


def _in_use(node: Node) -> int:
    return int(node["resident_bytes"] - _fragmentation(node))


def _shrink(node: Node, resident: int) -> None:
    """Bring a node down to `resident` bytes, from what is in use in its children in proportion."""
    excess, node["resident_bytes"] = node["resident_bytes"] - resident, resident
    children = list(node["children"].values())
    shares = [_in_use(child) for child in children]
    if sum(shares) < excess:
        shares = [child["resident_bytes"] for child in children]
    left = sum(shares)
    for child, share in zip(children, shares, strict=True):
        taken = min(share, -(-excess * share // left)) if share else 0
        _shrink(child, child["resident_bytes"] - taken)
        excess, left = excess - taken, left - share


def _graft(root: Node, provided: Node) -> None:
    """Add the providers' spaces. Their resident bytes were counted somewhere already, and move from there."""
    known = root["children"]
    lendable = {name: _in_use(known[name]) for name in _LENDERS if name in known}
    left = dict(lendable)
    parts = [space for name, space in provided["children"].items() if name in known]
    for space in [space for name, space in provided["children"].items() if name not in known]:
        claimed, found = space["resident_bytes"], 0
        for name in sorted(left, key=lambda name: -min(left[name], claimed)):
            taken = min(claimed - found, left[name])
            left[name] -= taken
            found += taken
        _limit(space, found)
        known[space["name"]] = space
    for name in left:
        _shrink(known[name], known[name]["resident_bytes"] - (lendable[name] - left[name]))
    for space in parts:
        _merge(known[space["name"]], space)


def _merge(node: Node, space: Node) -> None:
    """Put a provider's spaces inside a measured one, whose total stays."""
    node["attributes"] |= space["attributes"]
    known, total, found, room = node["children"], node["resident_bytes"], 0, _in_use(node)
    added = {name: child for name, child in space["children"].items() if name not in known}
    for child in added.values():
        _limit(child, room - found)
        found += child["resident_bytes"]
    _shrink(node, total - found)
    node["resident_bytes"] = total
    for name in space["children"].keys() - added.keys():
        _merge(known[name], space["children"][name])
    known |= {name: child | {"is_part": True} for name, child in added.items()}


def _limit(space: Node, resident: int) -> None:
    if space["resident_bytes"] > resident:
        space["attributes"]["claimed"] = {"value": space["resident_bytes"], "unit": "bytes"}
        _shrink(space, resident)


def _finish(node: Node) -> Node:
    children = {name: _finish(child) for name, child in node["children"].items()}
    # A part's figures are in those of its siblings already. Collector generations hold such objects too.
    whole = [children[name] for name, child in node["children"].items() if not child.get("is_part")]
    whole = [child for child in whole if child["resident_bytes"] or child["size_bytes"]] or whole
    finished = {"name": node["name"], "resident_bytes": node["resident_bytes"]}
    for key in _FIGURES:
        known = [child[key] for child in whole if child[key] is not None]
        is_known = known and (len(known) == len(whole) or key == "size_bytes") and node["name"] != "process"
        finished[key] = node["given"].get(key, sum(known) if is_known else None)
    attributes = node["attributes"]
    if free := _fragmentation(node):
        attributes = {"fragmentation": {"value": free, "unit": "bytes"}} | attributes
    ranked = sorted(children.values(), key=lambda child: (-child["resident_bytes"], child["name"]))
    return finished | {"attributes": attributes, "children": ranked}
