"""Single objects of a dump, to look at one by one."""

from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.graph.labels import edge_text, object_text
from hprof.analysis.owners.path_text import path_to
from hprof.analysis.queries.type_names import nodes_of_type
from hprof.dumpfile.model import Frame
from hprof.dumpfile.schema import EdgeKind
from hprof.errors import Error


class Reference(NamedTuple):
    """The `object` at the other end, and the reference's `name`, such as `.cache` or `[3]`."""

    name: str
    object: "Object"
    weak: bool


class Object:
    """One object of a dump. `id` is what `id()` gave in the process, and `size` includes its own buffers."""

    def __init__(self, analysis: FileAnalysis, node: int) -> None:
        self._analysis, self._graph, self._node = analysis, analysis.graph, node
        self.id = int(self._graph.address[node])
        self.type = self._graph.types[self._graph.type[node]].name
        self.size = int(self._graph.size[node])

    def __repr__(self) -> str:
        return f"<{object_text(self._graph, self._node)!a} at {self.id:#x}>".replace("'", "")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Object) and (other._analysis, other._node) == (self._analysis, self._node)

    def __hash__(self) -> int:
        return self._node

    @property
    def name(self) -> str:
        """That of a module, class, function, frame or thread; else empty."""
        return self._graph.text(self._graph.name[self._node])

    @property
    def length(self) -> int:
        """The entries of a container; else 0."""
        return int(self._graph.length[self._node])

    @property
    def retained_size(self) -> int:
        """The bytes that would be freed with it."""
        return int(self._graph.retained[self._node])

    def path(self) -> list[str]:
        """The steps from a named root, if one reaches it."""
        return path_to(self._analysis.tree, self._node)

    def stack(self) -> tuple[Frame, ...]:
        """Where it was allocated, innermost frame first; empty unless it was sampled."""
        blocks = self._analysis.blocks
        rows = np.flatnonzero(blocks.owner == self._node)
        return (
            self._analysis.profile.stack(blocks.stack[rows[blocks.is_object[rows].argmax()]])
            if len(rows)
            else ()
        )

    def referents(self) -> list[Reference]:
        """What it refers to. Its attributes are its own, also where a `__dict__` holds them."""
        graph, references = self._graph, []
        for edge in range(graph.first_edge[self._node], graph.first_edge[self._node + 1]):
            target = int(graph.edge_target[edge])
            references.append(self._reference(edge, target))
            if references[-1].name == ".__dict__" and not references[-1].weak:
                inner = range(graph.first_edge[target], graph.first_edge[target + 1])
                references += (
                    self._reference(each, int(graph.edge_target[each]))
                    for each in inner
                    if graph.edge_kind[each] & EdgeKind.MASK in (EdgeKind.ATTRIBUTE, EdgeKind.GLOBAL)
                )
        return references

    def referrers(self, most: int | None = None) -> list[Reference]:
        """What refers to it. An attribute or a global is its object's or module's, not a `__dict__`'s."""
        return [self._reference(edge, node) for edge, node in self._analysis.tree.referrers(self._node, most)]

    def _reference(self, edge: int, node: int) -> Reference:
        return Reference(
            edge_text(self._graph, edge), Object(self._analysis, node), self._graph.is_weak(edge)
        )


class Objects(Sequence[Object]):
    """Millions may be found, so each is made when it is asked for."""

    def __init__(self, analysis: FileAnalysis, nodes: NDArray[Any]) -> None:
        self._analysis, self._nodes = analysis, nodes

    def __len__(self) -> int:
        return len(self._nodes)

    @overload
    def __getitem__(self, index: int) -> Object: ...
    @overload
    def __getitem__(self, index: slice) -> "Objects": ...
    def __getitem__(self, index: int | slice) -> "Object | Objects":
        if isinstance(index, slice):
            return Objects(self._analysis, self._nodes[index])
        return Object(self._analysis, int(self._nodes[index]))

    def __repr__(self) -> str:
        more = f", … {len(self) - 5:,} more" if len(self) > 5 else ""
        return f"[{', '.join(map(repr, self[:5]))}{more}]"


def find(analysis: FileAnalysis, type_name: str, profile: Profile) -> Objects:
    nodes = nodes_of_type(analysis, type_name)
    if profile.is_filtered:
        nodes = np.intersect1d(nodes, analysis.blocks.owner[profile.sample_rows()])
    return Objects(
        analysis, nodes[np.argsort(-analysis.graph.retained[nodes].astype(np.int64), kind="stable")]
    )


def at(analysis: FileAnalysis, address: int) -> Object:
    return Object(analysis, node_at(analysis, address))


def node_at(analysis: FileAnalysis, address: int) -> int:
    if not isinstance(address, SupportsIndex):
        raise Error(f"an object goes by the number that id() gave, not {address!r:.80}")
    node = int(analysis.graph.index_of([address])[0]) if 0 <= address < 2**64 else 0
    if not node:
        raise Error(f"{analysis.contents.path} has no object with the id {address:#x}")
    return node
