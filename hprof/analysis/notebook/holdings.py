"""The account of a kernel: its largest holdings, each with all who hold it and the lines that made it."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.graph.graph import Reach
from hprof.analysis.graph.labels import contents_text
from hprof.analysis.graph.trees import preorder, subtree_sums
from hprof.analysis.notebook import thresholds
from hprof.analysis.notebook.lines import Line, major_lines
from hprof.analysis.notebook.question import Holder, Question
from hprof.analysis.notebook.shares import ELSEWHERE, GARBAGE, Shares
from hprof.analysis.owners.ownership import Ownership
from hprof.analysis.owners.path_text import folded, path_to, step_text
from hprof.dumpfile.schema import EdgeKind, ObjectFlag

_FRAMES = ("frame", "(frame)")
_FORKS = ("(root)", "module", "(thread)", "(frame)")  # what is below these has nothing in common


class Holding(NamedTuple):
    """`holders` come with what each one is, and None is the last error. All of them must let go.

    `inside` leads from the first to the bulk of the bytes, and `elsewhere` leads there from a root.
    What `is_cyclic` goes only with the next garbage collection.
    """

    kind: Literal["notebook", "elsewhere", "unrooted", "garbage", "native"]
    bytes: int
    lines: list[Line]
    holders: tuple[tuple[Holder | None, str], ...] = ()
    inside: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()
    is_cyclic: bool = False


class KernelAccount(NamedTuple):
    """Of a cell, `bytes` is what it allocated that is still there, and `freed_bytes` what it freed of older.

    `smaller` has the bytes of what is too small to list: under "variables", "results" and "other".
    """

    rss_bytes: int
    bytes: int
    notebook_bytes: int
    holdings: list[Holding]
    smaller: dict[str, int]
    peak_bytes: int | None = None
    peak_lines: tuple[Line, ...] = ()
    freed_bytes: int = 0


def account_of_kernel(analysis: FileAnalysis, question: Question) -> KernelAccount:
    return _Kernel(analysis, question).account()


class _Kernel:
    def __init__(self, analysis: FileAnalysis, question: Question) -> None:
        self._analysis, self._question = analysis, question
        self._graph, self._blocks = graph, blocks = analysis.graph, analysis.blocks
        self._shares = Shares(graph, question)
        self._tree = tree = Ownership(graph, blocks, analysis.user_code, self._shares.costs)
        self._parent = graph.edge_source(tree.parent_edge.clip(0)).astype(np.int32)
        self._parent[tree.parent_edge < 0] = 0
        is_counted = blocks.is_block & (graph.flags[blocks.owner] & ObjectFlag.OWN == 0)
        if cell := question.cell:
            is_counted &= (blocks.time_ns >= cell.start_ns) & (blocks.time_ns <= cell.stop_ns)
        self._rows = np.flatnonzero(is_counted & (blocks.owner > 0))
        self._loose_rows = np.flatnonzero(is_counted & (blocks.owner == 0))
        self._weights = self._weigh()

    def account(self) -> KernelAccount:
        shares = self._shares
        sums = np.bincount(shares.of_node, self._weights, len(shares)).astype(np.int64)
        total = int(sums.sum() + self._blocks.bytes[self._loose_rows].sum())
        least = max(thresholds.LEAST_BYTES, total * thresholds.LEAST_SHARE)
        large = (share for share in np.argsort(-sums, kind="stable").tolist() if sums[share] >= least)
        listed = [share for share in large if share > GARBAGE][: thresholds.MOST_HOLDINGS]
        holdings = [*(self._of_notebook(each, int(sums[each])) for each in listed), *self._of_others(least)]
        holdings = sorted(holdings, key=lambda each: -each.bytes)

        smaller = dict.fromkeys(("variables", "results"), 0)
        for number in set(np.flatnonzero(sums).tolist()) - {*listed, ELSEWHERE, GARBAGE}:
            if not (share := shares[number]).is_held_elsewhere:
                holders = [shares.holders[each] for each in share.holders]
                is_result = all(holder and not holder.variables for holder in holders)
                smaller["results" if is_result else "variables"] += int(sums[number])
        in_notebook = int(sums[listed].sum()) + sum(smaller.values())
        smaller["other"] = total - sum(each.bytes for each in holdings) - sum(smaller.values())
        smaller = {name: amount for name, amount in smaller.items() if amount >= thresholds.LEAST_BYTES}
        rss_bytes = self._analysis.contents.record("process").get("rss_bytes", 0)
        account = KernelAccount(rss_bytes, total, in_notebook, holdings, smaller)
        if (cell := self._question.cell) is None:
            return account
        peak, freed = max(cell.peak_bytes, total), total - cell.added_bytes
        has_passed = peak - total >= max(thresholds.LEAST_BYTES, peak * thresholds.LEAST_PASSING_SHARE)
        stacks = ((amount, 0, stack) for amount, stack in cell.peaks)
        lines = major_lines(stacks, peak, self._question.cells, self._analysis.user_code)
        return account._replace(
            peak_bytes=peak, peak_lines=tuple(lines) * has_passed, freed_bytes=freed * (freed >= least)
        )

    def _weigh(self) -> NDArray[np.int64]:
        """Each node's bytes. Only samples know their age, so a cell's objects are weighed by those."""
        graph, blocks, rows = self._graph, self._blocks, self._rows
        weights = np.zeros(graph.node_count, np.int64)
        if self._question.cell is None:
            is_exact = graph.flags & ObjectFlag.SAMPLED_ONLY == 0
            weights[is_exact] = graph.size[is_exact]
            is_in_size = blocks.counted[rows] & is_exact[blocks.owner[rows]]
            sized, rows = rows[is_in_size], rows[~is_in_size]
            np.subtract.at(weights, blocks.owner[sized], blocks.untouched[sized].astype(np.int64))
        np.add.at(weights, blocks.owner[rows], blocks.bytes[rows].astype(np.int64))
        return weights.clip(0, out=weights)

    def _of_notebook(self, number: int, amount: int) -> Holding:
        shares, graph = self._shares, self._graph
        share, is_in = shares[number], shares.of_node == number
        sums = subtree_sums(self._parent, self._weights * is_in)
        line, most = [0], amount * thresholds.MOST_OF_IT
        while len(line) < 3 * thresholds.DEEPEST and len(below := self._children(line[-1], sums, most)):
            line.append(int(below[0]))
        if share.is_held_elsewhere:
            line = line[: next((depth + 1 for depth, node in enumerate(line) if is_in[node]), None)]
        depths = {
            holder: max((depth for depth, node in enumerate(line) if node in shares.nodes[holder]), default=0)
            for holder in share.holders
        }
        order = sorted(share.holders, key=lambda each: (_rank(shares.holders[each]), -depths[each]))
        tops = [int(shares.nodes[holder][0]) for holder in order]
        kinds = (contents_text(graph, int(self._tree.parent_edge[node]), node) for node in tops)
        holders = tuple(zip((shares.holders[each] for each in order), kinds, strict=True))
        lines = self._lines(self._rows[is_in[self._blocks.owner[self._rows]]], amount)
        if share.is_held_elsewhere:
            path = path_to(self._tree, line[-1]) if len(line) > 1 else ["several modules or threads"]
            return Holding("notebook", amount, lines, holders, elsewhere=tuple(path))
        depth = depths[order[0]]
        inside = self._steps(line[depth:]) if depth else ()
        return Holding("notebook", amount, lines, holders, inside, is_cyclic=self._has_a_cycle(tops, line))

    def _has_a_cycle(self, tops: list[int], line: list[int]) -> bool:
        """Whether a holder, or an object on the way to the bytes, is referred to by what it owns."""
        graph, of_node = self._graph, self._shares.of_node
        nodes = [node for node in (*tops, *line) if of_node[node] > GARBAGE]
        edges = np.flatnonzero(graph.mask(np.array(nodes, np.intp))[graph.edge_target])
        edges = edges[graph.edge_kind[edges] & EdgeKind.MASK != EdgeKind.WEAK]
        above, targets = graph.edge_source(edges), graph.edge_target[edges]
        for _ in range(thresholds.DEEPEST):
            if (above == targets).any():
                return True
            above = self._parent[above]
        return False

    def _steps(self, line: list[int]) -> tuple[str, ...]:
        """The steps after the first node. In a traceback, only those from the last frame on matter.

        They end before a library's private attributes.
        """
        graph, tree = self._graph, self._tree
        frames = [depth for depth, node in enumerate(line) if graph.types[graph.type[node]].name in _FRAMES]
        line = [node for node in line[frames[-1] if frames else 1 :] if not tree.is_namespace(node)]
        steps = []
        for node in line:
            step, module = step_text(tree, node), graph.types[graph.type[tree.owner(node)]].module
            if step.startswith("._") and not tree.user_code.is_user_module(module):
                break
            steps.append(step)
        if frames and steps:
            steps[0] = f"{graph.text(graph.name[line[0]]) or 'a function'}()"
        return tuple(folded(steps, thresholds.MOST_STEPS))

    def _of_others(self, least: float) -> Iterator[Holding]:
        """What the notebook does not hold at all."""
        least = max(least, thresholds.LEAST_BYTES_ELSEWHERE)
        of_node, owner, rows = self._shares.of_node, self._blocks.owner, self._rows
        if (amount := int(self._weights[of_node == GARBAGE].sum())) >= least:
            yield Holding("garbage", amount, self._lines(rows[of_node[owner[rows]] == GARBAGE], amount))
        if (amount := int(self._blocks.bytes[self._loose_rows].sum())) >= least:
            yield Holding("native", amount, self._lines(self._loose_rows, amount))
        sums = subtree_sums(self._parent, self._weights * (of_node == ELSEWHERE))
        piles = sorted(self._piles(0, sums, least, 0), key=lambda node: -int(sums[node]))
        if not piles:
            return
        rows = rows[of_node[owner[rows]] == ELSEWHERE]
        position = np.empty(len(sums), np.int32)
        position[preorder(self._parent)] = np.arange(len(sums), dtype=np.int32)
        extent = subtree_sums(self._parent, np.ones(len(sums), np.uint8))
        for node in piles[: thresholds.MOST_HOLDINGS // 2]:
            offset = position[owner[rows]] - position[node]
            lines = self._lines(rows[(offset >= 0) & (offset < int(extent[node]))], int(sums[node]))
            kind: Any = "elsewhere" if self._graph.reach[node] == Reach.ROOTED else "unrooted"
            yield Holding(kind, int(sums[node]), lines, elsewhere=tuple(path_to(self._tree, node)))

    def _piles(self, node: int, sums: NDArray[Any], least: float, depth: int) -> Iterator[int]:
        """The nodes from this one down at which the bytes spread out."""
        graph, below = self._graph, self._children(node, sums, least)
        owner = self._tree.owner(node) if self._tree.is_namespace(node) else node
        is_fork = graph.types[graph.type[owner]].name in _FORKS
        narrows = len(below) <= thresholds.FEW_CHILDREN
        narrows &= sums[below].sum() >= sums[node] * thresholds.MOST_OF_IT and depth < thresholds.DEEPEST
        if not (is_fork or narrows):
            yield owner
            return
        for child in below.tolist():
            yield from self._piles(child, sums, least, depth + 1)

    def _children(self, node: int, sums: NDArray[Any], least: float) -> NDArray[Any]:
        """Those with more than so many bytes."""
        graph = self._graph
        found = graph.edge_target[graph.first_edge[node] : graph.first_edge[node + 1]]
        found = found if node else np.append(found, self._tree.entries)
        return np.unique(found[(sums[found] > least) & (self._parent[found] == node)])

    def _lines(self, rows: NDArray[np.intp], whole: int) -> list[Line]:
        stacks = ((site.live_bytes, site.live_error, site.stack) for site in self._blocks.sites(rows))
        return major_lines(stacks, whole, self._question.cells, self._analysis.user_code)


def _rank(holder: Holder | None) -> int:
    """The user's own names come first."""
    return 2 if holder is None else 0 if holder.variables else 1
