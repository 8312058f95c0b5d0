"""Which lane each tree takes, and what each step holds."""

from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Ensemble, Trees
from treecomp.ir.arrays import starts_of
from treecomp.kernel.target import Target
from treecomp.kernel.types import U8
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.shapes import first_leaf_in_tree, leaf_counts, right_children, tested_splits, tree_heights
from treecomp.lowering.strategies.lanes.row_bytes import RowBytes, plan_row_bytes

# A step's fields, each of which is a byte for every lane of a group.
BYTE, EDGE, FIRST_LEAF = range(3)
N_STEP_FIELDS = 3
NEVER = 255  # no bin is above it, and no leaf reaches it before the last step

PAGE_BYTES = 256  # of a row, among which the field `BYTE` can pick

LEVELS_PER_LANE = 8  # a lane holds its leaf's number in one byte
MOST_LEAVES = 2**LEVELS_PER_LANE
_MOST_ROW_BYTES = 2**14  # they are on the stack
_MOST_TREES = 2**16  # their leaves are on the stack
_MOST_ANSWER_BYTES = 2**24  # for category splits
_VECTORS_PER_GROUP = 2  # so that their steps overlap


@dataclass(frozen=True, eq=False)
class TreeLanes:
    """Trees of one form and about one size make a *group* of `width` lanes, which take their steps together.

    Lanes are numbered across the groups. A symmetric tree of 9 to 16 levels is *tall*, and takes two.
    """

    width: int
    n_asymmetric_groups: int  # they come first
    step_starts: Array  # per group, since the groups' steps lie end to end
    # Per tree:
    is_symmetric: Array  # whether it takes a step for each level
    low_lane: Array  # where the low byte of its leaf's number ends up
    high_lane: Array  # and the high byte; unless it is tall, this is `zero_lane`

    @property
    def n_groups(self) -> int:
        return len(self.step_starts) - 1

    @property
    def zero_lane(self) -> int:
        """One past the last lane, where the kernel stores a 0."""
        return self.n_groups * self.width


@dataclass(frozen=True, eq=False)
class Layout:
    lanes: TreeLanes
    row_bytes: RowBytes
    # Per split that is tested, of which one stands for a whole level of a symmetric tree:
    splits: Array
    step: Array
    lane_in_group: Array

    @property
    def width(self) -> int:
        return self.lanes.width

    @property
    def n_steps(self) -> int:
        return int(self.lanes.step_starts[-1])

    @property
    def answer_bytes(self) -> int:
        """What a bit for each lane of each step takes."""
        return ceil_div(self.n_steps, 8) * self.width


def plan_layout(forest: Ensemble, binning: Binning, target: Target) -> Layout | None:
    """None if the CPU has no byte shuffle, or the forest does not fit in bytes."""
    trees = forest.trees
    is_symmetric = trees.is_symmetric & (tree_heights(trees) <= 2 * LEVELS_PER_LANE)
    fits_a_lane = is_symmetric | (leaf_counts(trees) <= MOST_LEAVES)
    if U8 not in target.lookups or not 0 < len(trees) <= _MOST_TREES or not fits_a_lane.all():
        return None

    lanes = _assign_lanes(trees, is_symmetric, target.vector_bytes)
    splits = tested_splits(trees, is_symmetric)
    lane, step_in_group = _place_splits(trees, lanes, splits)
    group, lane_in_group = np.divmod(lane, lanes.width)
    layout = Layout(
        lanes=lanes,
        row_bytes=plan_row_bytes(trees, binning, splits[~trees.nodes.by_category[splits]]),
        splits=splits,
        step=lanes.step_starts[group] + step_in_group,
        lane_in_group=lane_in_group,
    )
    n_category_bins = binning.n_bins_with_missing[binning.is_categorical].sum()
    if layout.row_bytes.count > _MOST_ROW_BYTES or n_category_bins * layout.answer_bytes > _MOST_ANSWER_BYTES:
        return None
    return layout


def step_table(trees: Trees, layout: Layout) -> Array:
    """(steps, fields, lanes of a group). A lane with no threshold to test at a step has the edge `NEVER`."""
    table = np.zeros((layout.n_steps, N_STEP_FIELDS, layout.width), np.uint8)
    table[:, EDGE] = NEVER
    table[layout.step, FIRST_LEAF, layout.lane_in_group] = first_leaf_in_tree(trees, layout.splits)
    by_threshold = ~trees.nodes.by_category[layout.splits]
    step = layout.step[by_threshold]
    lane = layout.lane_in_group[by_threshold]
    table[step, BYTE, lane] = layout.row_bytes.byte_of_split % PAGE_BYTES
    table[step, EDGE, lane] = layout.row_bytes.edge_of_split
    return table


def byte_table(trees: Trees, layout: Layout) -> Array:
    """(steps, lanes of a group): which of a row's bytes is tested, for rows of more than one page."""
    by_threshold = ~trees.nodes.by_category[layout.splits]
    table = np.zeros((layout.n_steps, layout.width), np.uint16)
    table[layout.step[by_threshold], layout.lane_in_group[by_threshold]] = layout.row_bytes.byte_of_split
    return table


def _assign_lanes(trees: Trees, is_symmetric: Array, vector_bytes: int) -> TreeLanes:
    n_trees = len(trees)
    heights = tree_heights(trees)
    tall = np.flatnonzero(is_symmetric & (heights > LEVELS_PER_LANE))
    # A request for a lane comes from each tree, and then another from each tall one.
    low_steps = np.where(is_symmetric, np.minimum(heights, LEVELS_PER_LANE), leaf_counts(trees) - 1)
    n_steps = np.append(low_steps, heights[tall] - LEVELS_PER_LANE)
    by_levels = np.append(is_symmetric, is_symmetric[tall])
    asymmetric = np.flatnonzero(~by_levels)
    symmetric = np.flatnonzero(by_levels)

    width = vector_bytes * (_VECTORS_PER_GROUP if len(n_steps) > vector_bytes else 1)
    n_asymmetric_groups = ceil_div(len(asymmetric), width)
    lane = np.empty_like(n_steps)
    for requests, first_lane in (asymmetric, 0), (symmetric, n_asymmetric_groups * width):
        longest_first = requests[np.argsort(-n_steps[requests], kind="stable")]
        lane[longest_first] = first_lane + np.arange(len(requests))

    group_steps = np.zeros(lane.max() // width + 1, np.int64)
    np.maximum.at(group_steps, lane // width, n_steps)
    high_lane = np.full(n_trees, len(group_steps) * width)
    high_lane[tall] = lane[n_trees:]
    return TreeLanes(
        width=width,
        n_asymmetric_groups=n_asymmetric_groups,
        step_starts=starts_of(group_steps),
        is_symmetric=is_symmetric,
        low_lane=lane[:n_trees],
        high_lane=high_lane,
    )


def _place_splits(trees: Trees, lanes: TreeLanes, splits: Array) -> tuple[Array, Array]:
    """Each split's lane, and its step within its group, counted from 0."""
    tree = trees.tree[splits]
    is_symmetric = lanes.is_symmetric[tree]
    # In a symmetric tree, the lowest level gives bit 0 of the leaf's number.
    byte, bit = np.divmod(trees.height[splits] - 1, LEVELS_PER_LANE)
    first_leaf_on_right = first_leaf_in_tree(trees, right_children(trees, splits))
    lane = np.where(is_symmetric & (byte == 1), lanes.high_lane[tree], lanes.low_lane[tree])
    step = np.where(is_symmetric, bit, first_leaf_on_right - 1)
    return lane, step
