r"""Plans how a tree's masks become each row's leaf.

A tree's masks give each row its leaf index, one bit at a time. Each tree takes the cheapest of three forms.

**Symmetric.** Every split on a level has the same test, so each level's mask is a bit of the index as it is.

**Complete.** The tree is padded to its full height, and its masks are listed as a binary heap. Bit 0 of a row's index
is the root's mask; bit 1 selects between the two masks below by bit 0; and so on. This takes one operation a node,
padding included, so it suits balanced trees. The package's docstring has an example.

**Ordered.** Number the leaves from left to right, and let `past[i]` be the rows in leaf i or beyond. A split over
leaves `a` to `c - 1`, whose right side starts at `b`, takes one *step*, whatever its depth:

    past[b] = past[c] | (past[a] & goes_right)

Each row is in `past[1]` to `past[its leaf]`, so XORing every `past[i]` into the bit named by the trailing zeros of i
gives the Gray code of the row's leaf. With the tree and the four rows of the package's example:

                                                            row  0   1   2   3
           A                A                                    0   0   1   1
         /   \              B                                    0   1   1   1
        B     C             C                                    1   0   0   1
       / \   / \
      0   1 2   3           past[0]                              1   1   1   1
                            past[4]                              0   0   0   0
                            past[2] = past[4] | past[0] & A      0   0   1   1
                            past[1] = past[2] | past[0] & B      0   1   1   1
                            past[3] = past[4] | past[2] & C      0   0   0   1

                            bit 0 = past[1] ^ past[3]            0   1   1   0
                            bit 1 = past[2]                      0   0   1   1
                            leaf index                           0   1   3   2      the table has leaves 0, 1, 3, 2

A root needs no step, since its `past[b]` is its mask.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecomp.ir import Array, Ragged, Trees
from treecomp.ir.arrays import places, runs, starts_of
from treecomp.lowering.arrays import group_starts
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.shapes import category_splits, leaf_counts, right_children
from treecomp.lowering.strategies.sliced.bits.masks import ALL_ROWS, NO_ROWS, MaskPlan
from treecomp.lowering.strategies.sliced.tables import Form, LeafTables

# The steps of neighbouring trees are interleaved, so that few wait for the one before, while they fit the L1 cache.
_STEPS_PER_GROUP = 128


@dataclass(frozen=True, eq=False)
class Routing:
    """The kernel works in groups. It takes a group's steps, and then looks leaves up in the group's tables.

    Group 0 has no tables: its steps join the fragments of category sets. The others reuse one another's result masks.
    """

    table_masks: Ragged  # per table: a symmetric one has a mask a level; others have 2**bits, and the first is unused
    # Per group:
    table_starts: Array
    steps: Ragged  # the masks (a, b, c) of each step, which makes `a | (b & c)`
    first_result: Array  # its step i makes the mask `first_result + i`

    @property
    def n_masks(self) -> int:
        return int((self.first_result + self.steps.lengths).max())


def plan_routing(trees: Trees, binning: Binning, masks: MaskPlan, tables: LeafTables) -> Routing:
    fragments = masks.fragments.of_set
    fragment_masks = Ragged(masks.first_fragment + fragments.values, fragments.starts)
    union_steps, mask_of_set = _join_fragments(fragment_masks, first_result=masks.count)
    by_category = category_splits(trees)
    mask_of_split = masks.of_threshold_split.copy()
    mask_of_split[by_category] = mask_of_set[binning.category_set[by_category]]

    is_ordered = tables.form == Form.ORDERED
    n_steps = np.where(is_ordered, leaf_counts(trees) - 2, 0)
    _, group_of_tree = np.unique(starts_of(n_steps)[:-1] // _STEPS_PER_GROUP, return_inverse=True)
    first_result = masks.count + len(union_steps)
    steps, past = _plan_ordered_steps(trees, is_ordered, mask_of_split, group_of_tree, first_result)

    return Routing(  # with group 0 put in front
        table_masks=_table_masks(trees, tables, mask_of_split, past),
        table_starts=np.append(0, group_starts(group_of_tree, len(steps))),
        steps=Ragged(np.vstack([union_steps, steps.values]), np.append(0, len(union_steps) + steps.starts)),
        first_result=np.append(masks.count, np.full(len(steps), first_result)),
    )


def _steps(*, either: Array, both: tuple[Array, Array]) -> Array:
    """Steps that make `either | (both[0] & both[1])`."""
    return np.stack([either, *both], axis=1)


def _join_fragments(masks_of_set: Ragged, first_result: int) -> tuple[Array, Array]:
    """Steps that OR each set's fragments together, and the mask that then holds each set."""
    later = np.flatnonzero(places(masks_of_set.lengths) > 0)  # the fragments that follow another of their set
    union_so_far = masks_of_set.values.copy()
    union_so_far[later] = first_result + np.arange(len(later))
    all_rows = np.full(len(later), ALL_ROWS)
    steps = _steps(either=union_so_far[later - 1], both=(all_rows, masks_of_set.values[later]))
    last_fragments = masks_of_set.starts[1:] - 1
    return steps, union_so_far[last_fragments]


class _Past(NamedTuple):
    """The mask of each tree's `past[i]`, for i from 0 to its count of leaves."""

    masks: Array
    position: Array  # per node: where in `masks` the `past` of its leftmost leaf is


def _plan_ordered_steps(
    trees: Trees, is_ordered: Array, mask_of_split: Array, group_of_tree: Array, first_result: int
) -> tuple[Ragged, _Past]:
    """The steps of each group."""
    splits = trees.splits[is_ordered[trees.tree[trees.splits]]]
    roots = splits[splits < len(trees)]
    inner = splits[splits >= len(trees)]
    # Grouping keeps level order, so the masks that a step reads are made before it.
    by_group = Ragged.grouped(inner, group_of_tree[trees.tree[inner]], group_of_tree.max(initial=-1) + 1)
    inner = by_group.values

    position = trees.first_leaf + trees.tree  # each tree has one more `past` than it has leaves
    past = np.full(len(trees.leaves) + len(trees), NO_ROWS)
    past[position[: len(trees)]] = ALL_ROWS
    past[position[right_children(trees, roots)]] = mask_of_split[roots]
    past[position[right_children(trees, inner)]] = first_result + places(by_group.lengths)

    past_a = past[position[inner]]
    past_c = past[position[inner] + trees.n_leaves[inner]]
    steps = _steps(either=past_c, both=(past_a, mask_of_split[inner]))
    return Ragged(steps, by_group.starts), _Past(past, position)


def _table_masks(trees: Trees, tables: LeafTables, mask_of_split: Array, past: _Past) -> Ragged:
    is_ordered = tables.form == Form.ORDERED
    starts = starts_of(np.where(tables.form == Form.SYMMETRIC, tables.bits, 2**tables.bits))
    masks = np.full(starts[-1], NO_ROWS)  # so at the padding below a leaf, rows go left

    heap_position = np.ones(len(trees.nodes), np.int64)
    for splits, children in trees.levels[: tables.bits[tables.form == Form.COMPLETE].max(initial=0)]:
        heap_position[children] = (2 * heap_position[splits, None] + [0, 1]).ravel()
    splits = trees.splits[~is_ordered[trees.tree[trees.splits]]]
    tree = trees.tree[splits]
    position = np.where(tables.form[tree] == Form.SYMMETRIC, trees.depth[splits], heap_position[splits])
    masks[starts[tree] + position] = mask_of_split[splits]

    ordered = np.flatnonzero(is_ordered)
    n_leaves = trees.n_leaves[ordered]
    masks[runs(starts[ordered], n_leaves)] = past.masks[runs(past.position[ordered], n_leaves)]
    return Ragged(masks, starts)
