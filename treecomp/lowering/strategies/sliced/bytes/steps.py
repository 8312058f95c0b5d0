"""Plans the steps that give each row a byte for each tree. The package's docstring has an example."""

from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Ragged, Trees
from treecomp.ir.arrays import places, starts_of
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.shapes import right_children, tested_splits
from treecomp.lowering.strategies.sliced.fragments import FRAGMENTS_PER_TABLE
from treecomp.lowering.strategies.sliced.shared import SlicedPart
from treecomp.lowering.strategies.sliced.slots import SIGN, Slots
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS, NO_LEAF, Form, LeafTables

# The bytes of a step. With category sets, a slot's byte is ANDed with the mask before it is compared.
EDGE, FROM, TO, MASK = range(4)
N_FIELDS = 4
_NEVER = 0xFF ^ SIGN  # an edge that no bin is above


@dataclass(frozen=True, eq=False)
class Steps:
    """A *list* of steps gives one byte of a leaf index. A tall tree has a second list, for the higher bits.

    Lists lie in *pairs*, of which both or neither are of symmetric trees. The steps of a pair's lists alternate, and
    the shorter is filled up with steps that do nothing.
    """

    first_list: Array  # per tree
    pair_starts: Array
    lengths: Array  # per list
    # Per step:
    slot: Array
    fields: Array  # (steps, `N_FIELDS`) bytes
    has_masks: bool


def plan_steps(part: SlicedPart, slots: Slots) -> Steps:
    """A threshold takes one step, and a category set one for each of its fragments."""
    trees = part.cut.crowns
    tables = part.tables
    is_symmetric = tables.form == Form.SYMMETRIC
    first_list = _number_lists(is_symmetric, n_lists=1 + (tables.bits > INDEX_BITS))
    n_pairs = ceil_div(int(first_list[-1]) + 2, 2)
    index_of_leaf = _leaf_indices(trees, tables)
    splits = tested_splits(trees, is_symmetric)
    is_higher = index_of_leaf[trees.first_leaf[right_children(trees, splits)]] >= 2**INDEX_BITS
    lists = Ragged.grouped(splits, first_list[trees.tree[splits]] + is_higher, 2 * n_pairs)  # parents stay first

    by_category = trees.nodes.by_category[lists.values]
    fragments = slots.fragments.of_set.take(part.binning.category_set[lists.values[by_category]])
    n_steps = np.ones(len(splits), np.int64)
    n_steps[by_category] = fragments.lengths
    split = np.repeat(lists.values, n_steps)  # per step

    slot = slots.plan.slot[part.cut.whole_node[split]]
    after = index_of_leaf[trees.first_leaf[right_children(trees, split)]]
    fields = np.empty((len(split), N_FIELDS), np.uint8)
    fields[:, EDGE] = slots.plan.edge[part.cut.whole_node[split]] ^ SIGN
    fields[:, FROM] = index_of_leaf[trees.first_leaf[split]]
    fields[:, TO] = np.where(after < 2**INDEX_BITS, after, after >> INDEX_BITS)
    fields[:, MASK] = 0xFF

    of_sets = trees.nodes.by_category[split]
    table, bit = np.divmod(fragments.values, FRAGMENTS_PER_TABLE)
    slot[of_sets] = len(slots.plan) + table
    fields[of_sets, MASK] = 1 << bit
    fields[of_sets, EDGE] = (1 << bit) & SIGN  # what the mask leaves of a byte whose bit was 0

    lengths = np.diff(starts_of(n_steps)[lists.starts])
    pair_starts = starts_of(2 * lengths.reshape(-1, 2).max(axis=1))
    pair, side = np.divmod(np.repeat(np.arange(len(lengths)), lengths), 2)
    position = pair_starts[pair] + 2 * places(lengths) + side
    paired_slot = np.zeros(pair_starts[-1], np.int64)
    paired_slot[position] = slot
    paired_fields = np.full((pair_starts[-1], N_FIELDS), _NEVER, np.uint8)
    paired_fields[position] = fields
    return Steps(first_list, pair_starts, lengths, paired_slot, paired_fields, has_masks=bool(of_sets.any()))


def _number_lists(is_symmetric: Array, n_lists: Array) -> Array:
    """Each tree's first list. One is left empty where a pair would be of both kinds."""
    run_starts = np.flatnonzero(np.diff(is_symmetric, prepend=~is_symmetric[0]))
    run_ends = np.append(run_starts[1:], len(n_lists)) - 1
    n_taken = n_lists.copy()
    n_taken[run_ends] += np.add.reduceat(n_lists, run_starts) % 2
    return starts_of(n_taken)[:-1]


def _leaf_indices(trees: Trees, tables: LeafTables) -> Array:
    """By the leaf's number."""
    has_leaf = np.flatnonzero(tables.leaves.values != NO_LEAF)
    leaves = tables.leaves.values[has_leaf]
    index_of_leaf = np.empty(len(trees.leaves), np.int64)
    index_of_leaf[trees.first_leaf[leaves]] = has_leaf - tables.leaves.starts[trees.tree[leaves]]
    return index_of_leaf
