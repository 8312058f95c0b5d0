"""Lays trees out as windows: up to 255 masks that give each row a byte, and a leaf for each value of the byte.

There are two forms.

**Complete.** The tree is padded to its full height, and its masks are listed as a heap. Bit 0 of a row's byte is the
root's mask; bit 1 selects between the two masks below by bit 0; and so on. This takes one operation a node, padding
included, so it suits balanced trees.

**Ordered.** Number the leaves from left to right, and let `past[i]` be the rows in leaf i or beyond. A split over
leaves `a` to `c - 1`, whose right side starts at `b`, takes one step, whatever its depth:

    past[b] = past[c] | (past[a] & goes_right)

Each row is in `past[1]` to `past[its leaf]`, so XORing every mask into the bit named by its trailing zeros gives the
Gray code of the leaf. A tree with more leaves than a byte can count takes several windows. Rows outside a window
get -0.0 from it, which changes no sum.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treecomp.ir import Array, Ragged, Trees
from treecomp.ir.arrays import places, starts_of
from treecomp.strategies.bitsliced.masks import ALL_ROWS, NO_ROWS, Masks
from treecomp.strategies.bitsliced.pages import bits_for
from treecomp.strategies.rulers import Rulers

NO_LEAF = -1
_MOST_BITS = 8
_SPAN = 2**_MOST_BITS - 2  # the leaves that a window in the middle of a tree owns
# The steps of neighbouring trees are interleaved, so that few wait for the one before, while they fit the L1 cache.
_STEPS_A_GROUP = 128
_STEP_COST = 3  # against reading one mask of a window


@dataclass(frozen=True, eq=False)
class Windows:
    tree: Array
    complete: Array
    bits: Array
    masks: Ragged  # 2**bits a window; the first is unused
    leaves: Ragged  # 2**bits a window: the leaf's node for each value of the byte, or NO_LEAF
    # Windows come in groups, each after its steps. Step i of a group makes mask `first_result + i`.
    group_starts: Array
    first_result: Array
    steps: Ragged  # (a, b, c), for `a | (b & c)`

    @classmethod
    def of(cls, trees: Trees, rulers: Rulers, masks: Masks) -> Self:
        union_steps, set_masks = _unite(masks.set_pieces, masks.count)
        test = masks.of_node.copy()
        test[masks.set_nodes] = set_masks[rulers.test[masks.set_nodes]]
        first_result = masks.count + len(union_steps)

        height, n_leaves = trees.height[: len(trees)], trees.n_leaves[: len(trees)]
        is_complete = np.less_equal(*routing_costs(trees))
        counts = np.maximum(1, -(-(n_leaves - 2) // _SPAN))
        tree, first_leaf = np.repeat(np.arange(len(trees)), counts), places(counts) * _SPAN
        ordered_bits = np.minimum(bits_for(n_leaves[tree] - first_leaf), _MOST_BITS)
        bits = np.maximum(1, np.where(is_complete[tree], height[tree], ordered_bits))
        starts = starts_of(2**bits)
        window_masks, leaves = np.full(starts[-1], NO_ROWS), np.full(starts[-1], NO_LEAF)

        nodes = np.flatnonzero(is_complete[trees.tree])
        heap, path = _complete_places(trees)
        start = starts[starts_of(counts)[trees.tree[nodes]]]
        is_split = trees.is_split[nodes]
        window_masks[(start + heap[nodes])[is_split]] = test[nodes[is_split]]
        leaves[(start + path[nodes])[~is_split]] = nodes[~is_split]

        group = starts_of(np.where(is_complete, 0, n_leaves - 2))[:-1] // _STEPS_A_GROUP
        group = np.unique(group, return_inverse=True)[1]
        steps, past = _order(trees, ~is_complete, test, group, first_result)
        window = np.repeat(np.arange(len(tree)), 2**bits)
        entries = np.flatnonzero(~is_complete[tree[window]])
        window, state = window[entries], places(2**bits)[entries]
        owner, leaf = tree[window], first_leaf[window] + state
        window_masks[entries] = past[trees.first_leaf[owner] + owner + np.minimum(leaf, n_leaves[owner])]
        at_an_edge = ((state == 0) & (leaf > 0)) | ((state == _SPAN + 1) & (leaf < n_leaves[owner] - 1))
        owned = ~at_an_edge & (leaf < n_leaves[owner])
        gray_code = state ^ (state >> 1)
        leaves[(starts[window] + gray_code)[owned]] = trees.leaves[(trees.first_leaf[owner] + leaf)[owned]]

        return cls(
            tree=tree,
            complete=is_complete[tree],
            bits=bits,
            masks=Ragged(window_masks, starts),
            leaves=Ragged(leaves, starts),
            group_starts=np.append(0, np.searchsorted(group[tree], np.arange(len(steps) + 1))),
            first_result=np.append(masks.count, np.full(len(steps), first_result)),
            steps=Ragged(np.vstack([union_steps, steps.values]), np.append(0, len(union_steps) + steps.starts)),
        )

    @property
    def n_masks(self) -> int:
        return int((self.first_result + self.steps.lengths).max())


def routing_costs(trees: Trees) -> tuple[Array, Array]:
    """For each tree, the masks that a block reads in the complete form and in the ordered form."""
    height, n_leaves = trees.height[: len(trees)], trees.n_leaves[: len(trees)]
    complete = np.where(height <= _MOST_BITS, 2 ** np.minimum(height, _MOST_BITS), np.inf)
    return complete, _STEP_COST * np.maximum(0, n_leaves - 2) + np.minimum(2 ** bits_for(n_leaves), n_leaves + _SPAN)


def _unite(pieces: Ragged, first_result: int) -> tuple[Array, Array]:
    """Steps that OR each set's pieces together, and the mask that then holds each set."""
    so_far, later = pieces.values.copy(), np.flatnonzero(places(pieces.lengths))
    so_far[later] = first_result + np.arange(len(later))
    steps = np.stack([so_far[later - 1], np.full(len(later), ALL_ROWS), pieces.values[later]], axis=1)
    return steps, so_far[pieces.starts[1:] - 1]


def _complete_places(trees: Trees) -> tuple[Array, Array]:
    """For nodes in the top levels: the place in a heap, and the turns that lead there, the first in the lowest bit."""
    heap, path = np.ones(len(trees.nodes), np.int64), np.zeros(len(trees.nodes), np.int64)
    for depth, (splits, children) in enumerate(trees.levels[:_MOST_BITS]):
        heap[children] = (2 * heap[splits, None] + [0, 1]).ravel()
        path[children] = (path[splits, None] + [0, 2**depth]).ravel()
    return heap, path


def _order(trees: Trees, chosen: Array, test: Array, group: Array, first_result: int) -> tuple[Ragged, Array]:
    """Each group's steps for the chosen trees, and the mask of every `past[i]`, tree after tree."""
    splits = trees.splits[chosen[trees.tree[trees.splits]]]
    roots, inner = splits[splits < len(trees)], splits[splits >= len(trees)]
    by_group = Ragged.grouped(inner, group[trees.tree[inner]], group.max(initial=-1) + 1)  # parents stay first
    inner = by_group.values
    first = trees.first_leaf + trees.tree
    past = np.full(len(trees.leaves) + len(trees), NO_ROWS)
    past[first[: len(trees)]] = ALL_ROWS
    past[first[trees.left[roots] + 1]] = test[roots]
    past[first[trees.left[inner] + 1]] = first_result + places(by_group.lengths)
    steps = np.stack([past[first[inner] + trees.n_leaves[inner]], past[first[inner]], test[inner]], axis=1)
    return Ragged(steps, by_group.starts), past
