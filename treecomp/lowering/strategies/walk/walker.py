"""Moves a list of walks from the nodes that they have reached to their leaves."""

import functools
from collections.abc import Callable, Iterator
from itertools import batched

from treecomp.ir.limits import Limit
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import INDEX, U32, Number, Pointer
from treecomp.kernel.values import Null, Operand, Value
from treecomp.lowering.strategies.walk.nodes import NodeTable
from treecomp.lowering.strategies.walk.schedule import Schedule

WALK_BITS = 8  # a walk's *tag* has its number in these, and above them where its row's bins start
MOST_WALKS = 2**WALK_BITS  # in a list; the cache lines that they wait for fit the L1 cache
GROUP = 8  # walks that one iteration of a pass takes
_LATER_GROUP = 4  # in later passes, each walk needs more registers
_SHARED_LEVELS = 7  # at the top of a tree, whose few nodes the rows of a tile bring into the cache for each other
_CACHED_BYTES = 2**17  # walks through so small a table never wait long
_WALKS = Pointer(U32, writable=True)


class Walker:
    """A list is an array of the nodes that its walks have reached. Any nodes fill up its last group."""

    def __init__(self, k: Builder, nodes: NodeTable, schedule: Schedule, bin_type: Number) -> None:
        self._k = k
        self._nodes = nodes
        self._schedule = schedule
        self._bin_type = bin_type
        self._is_cached = nodes.n_bytes <= _CACHED_BYTES
        self._function = functools.cache(self._define_finish)

    def finish(self, bins: Value, reached: Value, n_walks: Operand, tags: Value | None = None) -> None:
        """A tile's walks have `tags`, and each group of them is of neighbouring rows."""
        function = self._function(is_tile=tags is not None)
        self._k.run(function, bins, Null(_WALKS) if tags is None else tags, reached, n_walks)

    def _define_finish(self, is_tile: bool) -> Function:
        k = self._k
        schedule = self._schedule
        row_stride = self._nodes.n_slots if is_tile else 0

        def walk_of(tag: Value) -> Value:
            return tag & (MOST_WALKS - 1) if is_tile else tag

        @k.function(bins=Pointer(self._bin_type), tags=_WALKS, reached=_WALKS, n_walks=INDEX)
        def finish_walks(bins: Value, tags: Value, reached: Value, n_walks: Value) -> None:
            """Moves each walk from the node that it has reached to its leaf."""

            def tag_of(walk: Value) -> Value:
                return tags.index(walk) if is_tile else walk

            def bins_of(tag: Value) -> Value:
                return k.let("row_bins", bins + (tag >> WALK_BITS)) if is_tile else bins

            def keep_unfinished(count: Value, tag_at: Callable[[Value], Value]) -> Value:
                """List those of `count` walks that have not arrived, and give their count."""
                n_kept = k.variable("n_kept", 0)
                for place in k.loop("place", count):
                    tag = k.let("tag", tag_at(place))
                    is_split = k.let("is_split", self._nodes.is_split(reached.index(walk_of(tag))).to(INDEX))
                    k.store(active + n_kept, tag.to(U32))  # the next overwrites it, unless it is counted
                    k.assign(n_kept, n_kept + is_split)
                return n_kept

            for n_levels in self._passes(schedule.first_levels, n_cached=_SHARED_LEVELS if is_tile else 0):
                for first in k.loop("first", n_walks, step=GROUP):
                    group_bins = bins_of(tag_of(first))
                    # For a single level, more walks in step would only waste registers.
                    for in_step in batched(range(GROUP), GROUP if n_levels > 1 else _LATER_GROUP, strict=True):
                        cells = [reached + i + first for i in in_step]
                        self._advance(cells, [group_bins + i * row_stride for i in in_step], n_levels)
            if not schedule.later_levels:
                return

            active = k.array("active", U32, MOST_WALKS + _LATER_GROUP)  # the tags of the walks that go on
            n_active = k.variable("n_active", keep_unfinished(n_walks, tag_of))
            for _ in k.loop("round", Limit.DEPTH.most):
                k.leave_loop_if(n_active.equals(0))
                for spare in range(_LATER_GROUP - 1):  # the last group is filled up with the last walk
                    k.store(active + n_active + spare, active[n_active - 1])
                for n_levels in self._passes(schedule.later_levels, n_cached=0):
                    for first in k.loop("first", n_active, step=_LATER_GROUP):
                        group = [k.let("tag", (active + i).index(first)) for i in range(_LATER_GROUP)]
                        self._advance([reached + walk_of(tag) for tag in group], list(map(bins_of, group)), n_levels)
                k.assign(n_active, keep_unfinished(n_active, active.index))

        return finish_walks

    def _passes(self, n_levels: int, n_cached: int) -> Iterator[int]:
        """Loop over the passes that take so many levels, giving the levels of each. The cached ones need only one."""
        n_cached = n_levels if self._is_cached else min(n_levels, n_cached)
        if n_cached:
            yield n_cached
        if n_cached < n_levels:
            for _ in self._k.loop("pass", n_levels - n_cached):
                yield 1

    def _advance(self, cells: list[Value], rows_bins: list[Value], n_levels: int) -> None:
        """Move on the walks whose nodes are in these cells."""
        k = self._k
        nodes = [k.variable("node", cell.index(0)) for cell in cells]

        def take_level(prefetches: bool) -> None:
            for node, bins in zip(nodes, rows_bins, strict=True):
                self._nodes.advance(node, bins, prefetches)

        n_plain = n_levels if self._is_cached else n_levels - 1
        if n_plain:
            for _ in k.loop("level", n_plain):
                take_level(prefetches=False)
        if n_plain < n_levels:
            take_level(prefetches=True)
        for cell, node in zip(cells, nodes, strict=True):
            k.store(cell, node.to(U32))
