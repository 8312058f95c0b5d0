"""Each tree has a *leaf table*, and slicing gives each row a *leaf index* into it.

How leaves are numbered follows from the *form* in which `bits/routing.py` finds an index, one bit at a time. A table
with more leaves than a byte can count is *tall*, and its indices take two bytes.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from treecomp.ir import Array, Ragged, Trees
from treecomp.ir.arrays import starts_of
from treecomp.lowering.arrays import bits_for
from treecomp.lowering.shapes import first_leaf_in_tree, leaf_counts, tree_heights

NO_LEAF = -1
INDEX_BITS = 8  # of a leaf index; a tall table's has up to twice as many
MASKS_PER_STEP = 3  # that a step of the ordered form reads


class Form(IntEnum):
    SYMMETRIC = 0  # bit d of a leaf's index is 1 if its path goes right at depth d
    COMPLETE = 1  # the same
    ORDERED = 2  # the index is the Gray code of the leaf's number from the left


@dataclass(frozen=True, eq=False)
class LeafTables:
    """Each field is per tree."""

    form: Array
    bits: Array  # of its index
    leaves: Ragged  # 2**bits a table: the leaf's node for each index, or NO_LEAF

    @property
    def has_tall(self) -> bool:
        return bool(self.bits.max() > INDEX_BITS)


def mask_reads(heights: Array, n_leaves: Array, is_symmetric: Array) -> Array:
    """For each form and tree, how many masks a block reads; infinite where the tree cannot take that form."""
    n_steps = np.maximum(0, n_leaves - 2)
    n_past_masks = np.where(n_leaves <= 2**INDEX_BITS, 2 ** bits_for(n_leaves), n_leaves)
    reads = np.empty((len(Form), len(heights)))
    reads[Form.SYMMETRIC] = np.where(is_symmetric, heights, np.inf)
    reads[Form.COMPLETE] = np.where(heights <= INDEX_BITS, 2 ** np.minimum(heights, INDEX_BITS), np.inf)
    reads[Form.ORDERED] = MASKS_PER_STEP * n_steps + n_past_masks
    return reads


def cheapest_forms(trees: Trees) -> Array:
    return np.asarray(mask_reads(tree_heights(trees), leaf_counts(trees), trees.is_symmetric).argmin(axis=0))


def plan_tables(trees: Trees, forms: Array) -> LeafTables:
    """`forms` has a `Form` for each tree."""
    is_ordered = forms == Form.ORDERED
    bits = np.maximum(1, np.where(is_ordered, bits_for(leaf_counts(trees)), tree_heights(trees)))
    index_by_path = np.zeros(len(trees.nodes), np.int64)
    for depth, (splits, children) in enumerate(trees.levels[: bits[~is_ordered].max(initial=0)]):
        index_by_path[children] = (index_by_path[splits, None] + [0, 2**depth]).ravel()

    tree = trees.tree[trees.leaves]
    number = first_leaf_in_tree(trees, trees.leaves)
    index = np.where(is_ordered[tree], number ^ (number >> 1), index_by_path[trees.leaves])
    starts = starts_of(2**bits)
    leaves = np.full(starts[-1], NO_LEAF)
    leaves[starts[tree] + index] = trees.leaves
    return LeafTables(forms, bits, Ragged(leaves, starts))
