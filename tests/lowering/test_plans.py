"""Plans are plain arrays, so these tests build no code."""

import itertools

import numpy as np
import pytest

from tests.forests import Split, forest_of, random_forest
from treecomp.ir import InputRules
from treecomp.kernel.target import SCALAR
from treecomp.lowering import abi
from treecomp.lowering.arrays import distinct
from treecomp.lowering.batch import lower
from treecomp.lowering.bins.edges import Binning, eytzinger_positions
from treecomp.lowering.bins.row_bins import plan_slots
from treecomp.lowering.embedded.packer import pack_bits
from treecomp.lowering.inputs.key_search import plan_buckets
from treecomp.lowering.outputs.sorting import merge_exchanges
from treecomp.lowering.shap import Game, lower_explaining
from treecomp.lowering.strategies.sliced.adder import plan_bundles
from treecomp.lowering.strategies.sliced.crowns import crown_sizes, cut_trees
from treecomp.lowering.strategies.sliced.segments import MOST_EDGES, plan_segments
from treecomp.lowering.strategies.sliced.tables import NO_LEAF, cheapest_forms, plan_tables
from treecomp.lowering.strategies.walk import plan_walks
from treecomp.lowering.strategies.walk.nodes import node_positions


def stumps(*tests, **fields):
    return forest_of(*(Split(0, test, 0.0, 1.0) for test in tests), **fields)


@pytest.mark.parametrize(("sparse", "source"), [(False, abi.DenseRows), (True, abi.SparseRows)])
def test_batch_entries_have_the_parameters_that_the_abi_states(sparse, source):
    forest = stumps(0.5, rules=InputRules(absent=0.0))
    predicting = lower(forest, "walk", SCALAR, sparse=sparse)
    explaining = lower_explaining(Game.of(forest), SCALAR, forest.margin_type, sparse=sparse)
    for kernel, request in (predicting, abi.Prediction), (explaining, abi.Explanation):
        assert tuple(entry.parameters[0].element for entry in kernel.entries) == abi.ROW_TYPES
        for entry in kernel.entries:
            assert tuple(parameter.name for parameter in entry.parameters) == source._fields + request._fields


def test_distinct_records_are_sorted_by_their_fields_in_order():
    records, number = distinct(tree=np.array([2, 0, 2, 2]), is_set=np.array([True, True, False, True]))
    assert records.tree.tolist() == [0, 2, 2]
    assert records.is_set.tolist() == [True, False, True]
    assert number.tolist() == [2, 0, 1, 2]


def test_a_feature_is_binned_once_for_its_thresholds_and_once_for_its_codes():
    binning = Binning.of(stumps(7.0, 0.5, [4], 7.0, [4]))
    assert binning.is_categorical.tolist() == [False, True]
    assert binning.edges[0].tolist() == [0.5, 7.0]
    assert binning.edge[[0, 1, 3]].tolist() == [1, 0, 1]
    assert len(binning.sets) == 1
    assert np.searchsorted(binning.edges[1], [3.9, 4.0, 4.9, 5.0]).tolist() == [0, 1, 1, 2]
    assert binning.sets.bins[0].tolist() == [1]


def test_a_feature_whose_missing_values_go_both_ways_has_two_slots():
    forest = forest_of(Split(0, 1.0, 0, 1, missing_right=True), Split(0, 2.0, 0, 1, missing_right=False))
    slots = plan_slots(forest.trees.nodes, Binning.of(forest))
    assert slots.missing_bin[slots.of_node[:2]].tolist() == [3, 0]


def test_sorted_items_make_a_binary_search_tree():
    assert eytzinger_positions(np.array([7]), 3).tolist() == [4, 2, 5, 1, 6, 3, 7]


def test_segments_hold_every_edge_and_leave_a_bin_for_missing_values():
    binning = Binning.of(stumps(*map(float, range(2 * MOST_EDGES + 1))))
    segments = plan_segments(binning)
    assert segments.edges.lengths.tolist() == [MOST_EDGES, MOST_EDGES, 1]
    assert segments.edges.values.tolist() == binning.edges.values.tolist()
    assert segments.missing_bin.tolist() == [255, 255, 3]


@pytest.mark.parametrize("seed", range(8))
def test_every_leaf_is_in_exactly_one_leaf_table(seed):
    trees = random_forest(seed).trees
    leaves = plan_tables(trees, cheapest_forms(trees)).leaves.values
    assert sorted(leaves[leaves != NO_LEAF]) == sorted(trees.leaves)


def test_four_neighbouring_tables_of_one_size_and_output_are_added_together():
    bits = np.array([8, 8, 8, 8, 8, 7, 7, 7, 7, 7])
    output = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 1])
    place, n_added = plan_bundles(bits, output, can_bundle=bits > 0)
    assert place.tolist() == [0, 1, 2, 3, 0, 0, 0, 1, 2, 3]
    assert n_added.tolist() == [0, 0, 0, 4, 1, 1, 0, 0, 0, 4]


def test_a_crown_keeps_the_splits_that_are_too_high_for_a_twig_or_lead_to_a_category_set():
    low = Split(0, 1.0, Split(0, 0.0, 1, 2), 3)
    with_set = Split(0, 3.0, 4, Split(1, [7], 5, 6))
    trees = forest_of(Split(0, 2.0, low, with_set), low, n_columns=2).trees
    assert crown_sizes(trees)[:, :4].tolist() == [[5, 4, 3, 3], [2, 1, 0, 0]]
    assert cut_trees(trees, np.array([2, 1])).crowns.n_leaves[:2].tolist() == [4, 2]


@pytest.mark.parametrize("seed", range(4))
def test_in_the_node_table_siblings_lie_side_by_side_within_a_cache_line(seed):
    trees = random_forest(seed).trees
    position = node_positions(trees, plan_walks(trees).shares)
    left = trees.left[trees.splits]
    assert len(set(position)) == len(trees.nodes)
    assert np.all(position[left + 1] == position[left] + 1)
    assert np.all(position[left] % 2 == 0)


def test_a_hashed_key_is_in_one_of_its_two_buckets():
    keys = np.unique(np.random.default_rng(0).integers(2**64, size=1000, dtype=np.uint64))
    buckets = plan_buckets(keys, most_scanned=0)
    first, second, shift = map(np.uint64, buckets.hashes)
    numbers = np.arange(len(keys)) + 1
    assert np.all(
        (buckets.entry[keys * first >> shift] == numbers) | (buckets.entry[keys * second >> shift] == numbers)
    )


@pytest.mark.parametrize("count", [1, 2, 5, 9])
def test_the_sorting_network_sorts_every_list_of_zeros_and_ones(count):
    """By the zero-one principle, it then sorts any list."""
    lists = np.array(list(itertools.product([0, 1], repeat=count)))
    for pair in merge_exchanges(count):
        lists[:, pair] = np.sort(lists[:, pair], axis=1)
    assert np.all(np.diff(lists, axis=1) >= 0)


def test_packed_entries_lie_lowest_bit_first():
    assert int.from_bytes(pack_bits(np.array([5, 0, 7]), width=3).tobytes(), "little") == 0b111_000_101
