"""Moves a list of walks from the nodes that they have reached to their leaves."""

import functools
from collections.abc import Callable, Iterator
from itertools import batched

from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import INDEX, U32, Number, Pointer
from treecomp.kernel.values import Null, Operand, Value
from treecomp.lowering.strategies.walk.nodes import NodeTable
from treecomp.lowering.strategies.walk.schedule import Schedule

GROUP = 8  # walks that one iteration of a pass takes
MOST_WALKS = 256  # in a list; the cache lines that they wait for should fit the L1 cache
_LATER_GROUP = 4  # in later passes, each walk needs more registers
CACHED_BYTES = 2**17  # walks through so small a table never wait long, so they take many levels in one pass
_WALKS = Pointer(U32, writable=True)


class Walker:
    """A list is an array of the nodes that its walks have reached. Any nodes fill up its last group."""

    def __init__(self, k: Builder, nodes: NodeTable, schedule: Schedule, bin_type: Number) -> None:
        self._k = k
        self._nodes = nodes
        self._schedule = schedule
        self._bin_type = bin_type
        self._is_cached = nodes.n_bytes <= CACHED_BYTES
        self._function = functools.cache(self._define_finish)

    def finish(self, bins: Value, reached: Value, n_walks: Operand, offsets: Value | None = None) -> None:
        """For a tile, `offsets` says where each walk's row starts in `bins`, and a group is of neighbouring rows."""
        function = self._function(has_rows=offsets is not None)
        self._k.run(function, bins, Null(_WALKS) if offsets is None else offsets, reached, n_walks)

    def _define_finish(self, has_rows: bool) -> Function:
        k = self._k
        schedule = self._schedule
        row_stride = self._nodes.n_slots if has_rows else 0

        @k.function(bins=Pointer(self._bin_type), offsets=_WALKS, reached=_WALKS, n_walks=INDEX)
        def finish_walks(bins: Value, offsets: Value, reached: Value, n_walks: Value) -> None:
            """Moves each walk from the node that it has reached to its leaf."""

            def bins_of(walk: Value) -> Value:
                return k.let("row_bins", bins + offsets.index(walk)) if has_rows else bins

            for n_levels in self._passes(schedule.first_levels):
                for first in k.loop("first", n_walks, step=GROUP):
                    group_bins = bins_of(first)
                    for in_step in self._in_step(GROUP):
                        cells = [reached + i + first for i in in_step]
                        self._advance(cells, [group_bins + i * row_stride for i in in_step], n_levels)
            if not schedule.later_levels:
                return

            active = k.array("active", U32, MOST_WALKS + _LATER_GROUP)
            n_active = k.variable("n_active", self._keep_unfinished(reached, n_walks, lambda walk: walk, active))
            for _ in k.loop("round", 2**30):
                k.leave_loop_if(n_active.equals(0))
                for spare in range(_LATER_GROUP - 1):  # the last group is filled up with the last walk
                    k.store(active + n_active + spare, active[n_active - 1])
                for n_levels in self._passes(schedule.later_levels):
                    for first in k.loop("first", n_active, step=_LATER_GROUP):
                        for in_step in self._in_step(_LATER_GROUP):
                            walks = [k.let("walk", (active + i).index(first)) for i in in_step]
                            self._advance([reached + walk for walk in walks], list(map(bins_of, walks)), n_levels)
                k.assign(n_active, self._keep_unfinished(reached, n_active, active.index, active))

        return finish_walks

    def _passes(self, n_levels: int) -> Iterator[int]:
        """Loop over the passes that take so many levels, giving the levels of each."""
        if self._is_cached:
            yield n_levels
        else:
            for _ in self._k.loop("pass", n_levels):
                yield 1

    def _in_step(self, group: int) -> Iterator[tuple[int, ...]]:
        """The walks of a group that take turns level by level. For a single level, more would only waste registers."""
        return batched(range(group), group if self._is_cached else _LATER_GROUP, strict=True)

    def _advance(self, cells: list[Value], rows_bins: list[Value], n_levels: int) -> None:
        """Move on the walks whose nodes are in these cells."""
        k = self._k
        nodes = [k.variable("node", cell.index(0)) for cell in cells]
        for _ in k.loop("level", n_levels):
            for node, bins in zip(nodes, rows_bins, strict=True):
                self._nodes.advance(node, bins, prefetches=not self._is_cached)
        for cell, node in zip(cells, nodes, strict=True):
            k.store(cell, node.to(U32))

    def _keep_unfinished(self, reached: Value, count: Value, walk_at: Callable[[Value], Value], kept: Value) -> Value:
        """List those of `count` walks that have not arrived, and give their count."""
        k = self._k
        n_kept = k.variable("n_kept", 0)
        for place in k.loop("place", count):
            walk = k.let("walk", walk_at(place))
            is_split = k.let("is_split", self._nodes.is_split(reached.index(walk)).to(INDEX))
            k.store(kept + n_kept, walk.to(U32))  # the next overwrites it, unless it is counted
            k.assign(n_kept, n_kept + is_split)
        return n_kept
