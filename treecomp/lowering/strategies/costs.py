"""Estimates what each strategy takes for a block, in nanoseconds, from a forest's shape.

An estimate is linear. A named tuple lists the kinds of work that a strategy does. One instance counts that work for a
forest, another holds the nanoseconds for one unit of each kind, and `nanoseconds` multiplies them out. A count is an
array if it depends on the rows, with an entry for each size of block.

The times were fitted to the benchmarks' models, with 32-byte vectors. Only their ratios matter to the planner.
`python -m benchmarks.fit_costs` fits them again, and prints them in the form that they have here.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.target import Target
from treecomp.kernel.types import U8, U32, number_of
from treecomp.kernel.vectors import lookup_cost, lookup_pieces
from treecomp.lowering.arrays import bits_for, ceil_div
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.shapes import tree_heights
from treecomp.lowering.strategies.lanes import Layout, loads_each_byte
from treecomp.lowering.strategies.lanes.layout import N_STEP_FIELDS
from treecomp.lowering.strategies.sliced.crowns import crown_sizes
from treecomp.lowering.strategies.sliced.segments import Segments, plan_segments
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS, MASKS_PER_STEP, Form, mask_reads
from treecomp.lowering.strategies.walk import WalkPlan

type Count = float | Array


class WalkWork(NamedTuple):
    feature: Count
    step: Count  # down a tree, or in the search for a bin
    step_with_sets: Count  # on top of `step`
    uncached_step: Count  # the same
    addition: Count  # of one number to a margin


class LanesWork(NamedTuple):
    search_step: Count
    vector_test: Count  # of a vector of splits against their thresholds
    vector_set_test: Count  # of the same, against their category sets
    shuffle: Count  # in picking their bins
    load: Count  # the same
    addition: Count
    uncached_line: Count


class SlicedWork(NamedTuple):
    """Bit-slicing and byte-slicing each leave out the other's."""

    segment: Count
    search_step: Count  # for a vector of bytes
    lookup: Count  # in shuffles
    uncached_leaf_line: Count
    far_leaf_line: Count  # on top of that, beyond the last cache
    twig: Count
    twig_step: Count
    uncached_twig_step: Count
    # Bits, for each vector of a mask:
    mask_made: Count = 0
    mask_read: Count = 0
    mask_step: Count = 0  # which makes all of a mask, however few the rows
    uncached_mask_step: Count = 0  # on top of that, in a tree whose results overflow the first cache
    index_transposed: Count = 0
    uncached_mask: Count = 0  # for all of it
    # Bytes:
    list_pass: Count = 0  # of some vectors of rows through a tree
    step_read: Count = 0
    vector_step: Count = 0
    uncached_slot_line: Count = 0


# Nanoseconds for one unit of each kind of work.
WALK_NS = WalkWork(feature=0.366, step=0.854, step_with_sets=0.338, uncached_step=1.05, addition=0.667)
LANES_NS = LanesWork(
    search_step=0.702,
    vector_test=0.533,
    vector_set_test=1.06,
    shuffle=0.301,
    load=0.307,
    addition=0.83,
    uncached_line=0.536,
)
SLICED_NS = SlicedWork(
    segment=8.61,
    search_step=6.19,
    lookup=0.181,
    uncached_leaf_line=0.4,
    far_leaf_line=0.434,
    twig=0.751,
    twig_step=0.641,
    uncached_twig_step=0.562,
    mask_made=2.43,
    mask_read=0.384,
    mask_step=0.924,
    uncached_mask_step=1.7,
    index_transposed=9.52,
    uncached_mask=0.271,
    list_pass=6.75,
    step_read=0.548,
    vector_step=0.256,
    uncached_slot_line=0.497,
)

# These shape the counts of work. The fit takes them as given.
_FITTED_VECTOR_BYTES = 32
_POWER_OF_WIDTH = 0.25  # an operation's time grows as its vector's width to this power
_L1_BYTES = 2**15
_L2_BYTES = 2**19
_L3_BYTES = 2**23  # that one core can count on
_CACHED_NODES = 2**14  # each brings along others in its cache line
_ADDITIONS_PER_LINEAR_TERM = 3
_SLICED_ADDITIONS_PER_LINEAR_TERM = 9  # every row makes a pass for each feature that any leaf reads
_OUTPUTS_PER_ADDITION = 4  # of a lone row, which adds wide leaves by vectors
_SEARCH_SETUP_STEPS = 2  # loading a value and storing its bins
_LEAST_LOOKED_UP_ROWS = 16
_VECTORS_PER_STEP_READ = 4


def nanoseconds[Work: tuple[Count, ...]](work: Work, ns_per_unit: Work) -> Array:
    return np.asarray(sum(count * ns for count, ns in zip(work, ns_per_unit, strict=True)))


def walk_work(forest: Ensemble, binning: Binning, plan: WalkPlan, n_rows: Array) -> WalkWork:
    n_steps = n_rows * len(forest.trees) * plan.schedule.steps
    has_sets = len(binning.sets) > 0
    n_uncached = max(0, len(plan.shares) - _CACHED_NODES)  # which are those that the fewest rows reach
    return WalkWork(
        feature=n_rows * len(forest.features),
        step=n_steps + n_rows * has_sets * bits_for(binning.n_bins_with_missing).sum(),
        step_with_sets=n_steps * has_sets,
        uncached_step=n_rows * np.partition(plan.shares, n_uncached)[:n_uncached].sum() if n_uncached else 0,
        addition=n_rows * len(forest.trees) * _additions_per_tree(forest, is_sliced=False),
    )


def lanes_work(forest: Ensemble, binning: Binning, layout: Layout, target: Target, n_rows: Array) -> LanesWork:
    trees = forest.trees
    n_tests = layout.n_steps * layout.width
    n_vectors = n_rows * n_tests / target.vector_bytes * _time_of_width(target)
    loads = loads_each_byte(target, layout.row_bytes.count)
    leaf_bytes = trees.nodes.value.nbytes // 2  # half of the nodes are leaves
    n_lines = N_STEP_FIELDS * n_tests / CACHE_LINE + len(trees)
    return LanesWork(
        search_step=n_rows * len(layout.row_bytes.edges) * (layout.row_bytes.search_depth + _SEARCH_SETUP_STEPS),
        vector_test=n_vectors,
        vector_set_test=n_vectors if len(binning.sets) else 0,
        shuffle=0 if loads else n_vectors * lookup_pieces(target, U8, layout.row_bytes.count),
        load=n_rows * n_tests if loads else 0,
        addition=n_rows * len(trees) * _additions_per_tree(forest, is_sliced=False),
        uncached_line=n_rows * n_lines * _uncached_share(N_STEP_FIELDS * n_tests + leaf_bytes),
    )


@dataclass(frozen=True, eq=False)
class SlicingCosts:
    """Each method takes the levels of each tree's twigs."""

    forest: Ensemble
    binning: Binning
    target: Target

    @cached_property
    def crown_sizes(self) -> Array:
        return crown_sizes(self.forest.trees)

    @cached_property
    def segments(self) -> Segments:
        return plan_segments(self.binning)

    def bits_work(self, twig_levels: Array, n_rows: Array) -> SlicedWork:
        trees = self.forest.trees
        n_splits = self._crown_splits(twig_levels)
        heights = (tree_heights(trees) - twig_levels).clip(0)
        reads = mask_reads(heights, n_splits + 1, trees.is_symmetric)
        tree_steps = (n_splits - 1).clip(0)[reads.argmin(axis=0) == Form.ORDERED]
        n_steps = tree_steps.sum()
        # A test is in the crowns unless all the splits that share it are in twigs.
        n_tests = len(self.binning.edges.values) + len(self.binning.sets)
        share_in_twigs = 1 - n_splits.sum() / max(1, len(trees.splits))
        n_masks = n_tests * (1 - share_in_twigs ** (len(trees.splits) / max(1, n_tests)))
        n_parts = ceil_div(n_rows, 8 * self.target.vector_bytes) * _time_of_width(self.target)
        n_uses = self._byte_steps(twig_levels) + n_masks
        return self._shared_work(twig_levels, n_rows)._replace(
            mask_made=n_parts * n_masks,
            mask_read=n_parts * (reads.min(axis=0).sum() - MASKS_PER_STEP * n_steps),
            mask_step=ceil_div(BLOCK_ROWS, 8 * self.target.vector_bytes) * _time_of_width(self.target) * n_steps,
            uncached_mask_step=tree_steps @ _uncached_share(tree_steps * BLOCK_ROWS / 8, _L1_BYTES),
            index_transposed=n_parts * len(trees),
            uncached_mask=n_uses * _uncached_share(n_masks * BLOCK_ROWS / 8),
        )

    def bytes_work(self, twig_levels: Array, n_rows: Array) -> SlicedWork:
        n_steps = self._byte_steps(twig_levels)
        n_vectors = ceil_div(n_rows, self.target.vector_bytes)
        n_fours, n_left = np.divmod(n_vectors, _VECTORS_PER_STEP_READ)
        n_passes = n_fours + np.bitwise_count(n_left)
        share = np.where(2 * n_rows <= self.target.vector_bytes, 0.6, 1.0)  # two trees then share a vector
        n_lines = ceil_div(n_rows, CACHE_LINE)
        slot_bytes = (len(self.segments) + len(self.binning.sets) / 8) * CACHE_LINE * n_lines
        return self._shared_work(twig_levels, n_rows)._replace(
            list_pass=len(twig_levels) * n_passes,
            step_read=n_steps * n_passes * share,
            vector_step=n_steps * n_vectors * share * _time_of_width(self.target),
            uncached_slot_line=n_steps * n_lines * _uncached_share(slot_bytes, _L1_BYTES),
        )

    def _crown_splits(self, twig_levels: Array) -> Array:
        return np.asarray(self.crown_sizes[np.arange(len(twig_levels)), twig_levels])

    def _byte_steps(self, twig_levels: Array) -> float:
        n_splits = self._crown_splits(twig_levels)
        return float(np.where(self.forest.trees.is_symmetric, bits_for(n_splits + 1), n_splits).sum())

    def _shared_work(self, twig_levels: Array, n_rows: Array) -> SlicedWork:
        forest = self.forest
        target = self.target
        n_trees = len(forest.trees)
        n_vectors = ceil_div(n_rows, target.vector_bytes) * _time_of_width(target)

        element = number_of(forest.base.dtype)
        table_bits = bits_for(self._crown_splits(twig_levels) + 1)
        has_twigs = twig_levels.any() or table_bits.max() > INDEX_BITS
        lookup_costs = np.array([lookup_cost(target, element, 2**bits) for bits in range(INDEX_BITS + 1)])
        n_looked_up = np.maximum(n_rows, _LEAST_LOOKED_UP_ROWS) * _additions_per_tree(forest, is_sliced=True)
        leaf_bytes = element.size * forest.trees.leaf_width + U32.size * twig_levels.any()
        table_bytes = float(np.mean(2.0 ** (table_bits + twig_levels))) * leaf_bytes
        twig_bytes = float(np.mean(2.0**twig_levels)) * leaf_bytes
        lines_per_leaf = max(1 + twig_levels.any(), twig_bytes / CACHE_LINE)
        n_leaf_lines = table_bytes / CACHE_LINE * -np.expm1(-n_rows * lines_per_leaf * CACHE_LINE / table_bytes)
        n_twig_steps = n_rows * twig_levels.sum()
        slot_bytes = len(self.segments) * np.maximum(n_rows, CACHE_LINE)
        return SlicedWork(
            segment=len(self.segments),
            search_step=n_vectors * self.segments.depth.sum(),
            lookup=0 if has_twigs else n_looked_up * lookup_costs[table_bits].sum(),
            uncached_leaf_line=n_trees * n_leaf_lines * _uncached_share(n_trees * table_bytes),
            far_leaf_line=n_trees * n_leaf_lines * _uncached_share(n_trees * table_bytes, _L3_BYTES),
            twig=n_looked_up * n_trees if has_twigs else 0,
            twig_step=n_twig_steps,
            uncached_twig_step=n_twig_steps * _uncached_share(slot_bytes, 4 * _L1_BYTES),
        )


def _time_of_width(target: Target) -> float:
    return float((target.vector_bytes / _FITTED_VECTOR_BYTES) ** _POWER_OF_WIDTH)


def _additions_per_tree(forest: Ensemble, is_sliced: bool) -> float:
    trees = forest.trees
    count = float(trees.leaf_width if is_sliced else ceil_div(trees.leaf_width, _OUTPUTS_PER_ADDITION))
    if linear := trees.nodes.linear:
        per_term = _SLICED_ADDITIONS_PER_LINEAR_TERM if is_sliced else _ADDITIONS_PER_LINEAR_TERM
        count += per_term * float(linear.features.lengths[trees.leaves].mean())
    return count


def _uncached_share(size: Count, cache_bytes: int = _L2_BYTES) -> Array:
    """The share of so many bytes that a cache cannot hold."""
    return np.asarray(np.maximum(0.0, 1 - cache_bytes / np.maximum(1, size)))
