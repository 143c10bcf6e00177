"""The tree of spaces, which adds up to the process's RSS."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from hprof.analysis.allocations.untouched import is_count
from hprof.dumpfile.contents import Contents

Node: TypeAlias = dict[str, Any]

_FIGURES = ("size_bytes", "used_bytes", "available_bytes", "objects")
_OTHER = "other_spaces"
# Where a provider's memory may have been counted already, the likeliest first.
_LENDERS = (_OTHER, "mmap", "malloc", "python", "shared_memory", "files")
_MAX_DEPTH = 16


def tree(contents: Contents) -> Node:
    """The root node, or {} if the file has no spaces. Each node's children add up to its resident bytes."""
    record = contents.record("spaces")
    root = measured(record)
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
    return finish(root)


def flatten(node: Node, path: str = "") -> Iterator[tuple[str, Node]]:
    """Every node below this one with its path, such as "malloc/main heap", parents first."""
    for child in node.get("children", ()):
        yield path + child["name"], child
        yield from flatten(child, f"{path}{child['name']}/")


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
    node["given"] |= {key: row[key] for key in (*_FIGURES, "fragmentation_bytes") if is_count(row.get(key))}
    if is_count(row.get("resident_bytes")):
        node["resident_bytes"] = row["resident_bytes"]
    attributes = row.get("attributes")
    for name, each in attributes.items() if isinstance(attributes, dict) else ():
        if isinstance(each, dict) and each.keys() == {"value", "unit"}:
            node["attributes"][name] = each


def measured(record: dict[str, Any]) -> Node:
    rss = record.get("rss_bytes")
    if not rss or not is_count(rss):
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
    if record.get("swapped_bytes") and is_count(record["swapped_bytes"]):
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


def free_bytes(node: Node) -> int:
    own = node["given"].get("fragmentation_bytes", 0)
    return int(min(node["resident_bytes"], own + sum(map(free_bytes, node["children"].values()))))


def _in_use(node: Node) -> int:
    return int(node["resident_bytes"] - free_bytes(node))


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


def finish(node: Node) -> Node:
    children = {name: finish(child) for name, child in node["children"].items()}
    # A part's figures are in those of its siblings already. Collector generations hold such objects too.
    whole = [children[name] for name, child in node["children"].items() if not child.get("is_part")]
    whole = [child for child in whole if child["resident_bytes"] or child["size_bytes"]] or whole
    finished = {"name": node["name"], "resident_bytes": node["resident_bytes"]}
    for key in _FIGURES:
        known = [child[key] for child in whole if child[key] is not None]
        is_known = known and (len(known) == len(whole) or key == "size_bytes") and node["name"] != "process"
        finished[key] = node["given"].get(key, sum(known) if is_known else None)
    attributes = node["attributes"]
    if free := free_bytes(node):
        attributes = {"fragmentation": {"value": free, "unit": "bytes"}} | attributes
    ranked = sorted(children.values(), key=lambda child: (-child["resident_bytes"], child["name"]))
    return finished | {"attributes": attributes, "children": ranked}
