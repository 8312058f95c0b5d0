"""The worked examples in the docstrings of slicing, lanes and the SHAP descent, against the real plans."""

import re
from dataclasses import replace

import numpy as np
import pytest

import treecomp
from tests.forests import Split, forest_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.target import AVX2
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.shap import Game, descent
from treecomp.lowering.strategies import lanes
from treecomp.lowering.strategies.lanes.layout import step_table
from treecomp.lowering.strategies.sliced import bits as bitsliced
from treecomp.lowering.strategies.sliced import bytes as bytesliced
from treecomp.lowering.strategies.sliced.bits import routing
from treecomp.lowering.strategies.sliced.bits.masks import ALL_ROWS, FIRST_THRESHOLD, plan_masks
from treecomp.lowering.strategies.sliced.bits.routing import plan_routing
from treecomp.lowering.strategies.sliced.bytes.steps import plan_steps
from treecomp.lowering.strategies.sliced.fragments import plan_fragments
from treecomp.lowering.strategies.sliced.segments import plan_segments
from treecomp.lowering.strategies.sliced.shared import Shared
from treecomp.lowering.strategies.sliced.slots import SIGN
from treecomp.lowering.strategies.sliced.tables import Form, cheapest_forms, plan_tables

ROWS = np.array([[1.0, 7.0], [3.0, 1.0], [6.0, 1.0], [9.0, 7.0]])
PLAIN = forest_of(Split(0, 5.0, Split(0, 2.0, 10.0, 20.0), Split(1, 4.0, 30.0, 40.0)), n_columns=2)
FOREST = replace(PLAIN, trees=PLAIN.trees.with_nodes(cover=[8, 4, 4, 1, 3, 2, 2]))
BINNING = Binning.of(FOREST)
BINS = np.array([np.searchsorted(BINNING.edges[j], ROWS[:, j]) for j in range(2)])  # (features, rows)


def shown(module, label):
    """Each run of four numbers that follows the label in a module's docstring."""
    runs = re.findall(re.escape(label) + r"((?: +-?[\d.]+){4})", module.__doc__)
    return [list(map(float, run.split())) for run in runs]


def routed(form):
    """The masks of the tree's one leaf table, each with a bit for each row, and the table's values."""
    segments = plan_segments(BINNING)
    tests = plan_masks(FOREST.trees, BINNING, segments, plan_fragments(BINNING.sets, segments))
    tables = plan_tables(FOREST.trees, np.array([form]))
    plan = plan_routing(FOREST.trees, BINNING, tests, tables)
    masks = np.zeros((plan.n_masks, len(ROWS)), int)
    masks[ALL_ROWS] = 1
    bins = BINS[segments.feature[tests.thresholds.segment]]
    masks[FIRST_THRESHOLD : tests.count] = bins >= tests.thresholds.least_bin[:, None]
    for result, (a, b, c) in enumerate(plan.steps[1], plan.first_result[1]):
        masks[result] = masks[a] | (masks[b] & masks[c])
    return masks[plan.table_masks[0]].tolist(), FOREST.trees.nodes.value[tables.leaves[0], 0]


@pytest.mark.parametrize("module", [bitsliced, bytesliced, lanes])
def test_the_bins_are_as_shown(module):
    assert shown(module, "bin of x0") + shown(module, "bin of x1") == BINS.tolist()


def test_the_complete_form_routes_as_shown():
    assert cheapest_forms(FOREST.trees).tolist() == [Form.COMPLETE]
    (_, a, b, c), table = routed(Form.COMPLETE)
    for label, mask in ("A: bin of x0 >= 2", a), ("B: bin of x0 >= 1", b), ("C: bin of x1 >= 1", c):
        assert shown(bitsliced, label) == [mask]
    bit_1 = np.where(a, c, b)
    index = a + 2 * bit_1
    assert shown(bitsliced, "else B") == [bit_1.tolist()]
    assert shown(bitsliced, "leaf index") == [index.tolist()]
    assert shown(bitsliced, "leaf") == [table[index].tolist()] == [[10, 20, 30, 40]]


def test_the_ordered_form_routes_as_shown():
    past, table = routed(Form.ORDERED)
    assert shown(routing, "& B") + shown(routing, "& A") + shown(routing, "& C") == past[1:]
    index = np.bitwise_xor(past[1], past[3]) + 2 * np.array(past[2])
    assert shown(routing, "leaf index") == [index.tolist()]
    assert table[index].tolist() == [10, 20, 30, 40]


def test_a_rows_byte_takes_the_steps_that_are_shown():
    shared = Shared(Builder(AVX2), FOREST, BINNING)
    steps = plan_steps(shared.part(twig_levels=np.array([0])), shared.slots)
    states = [np.zeros(len(ROWS), int)]
    for slot, (edge, before, after, _) in zip(steps.slot[::2], steps.fields[::2], strict=True):
        goes_right = BINS[shared.slots.plan.segment[slot]] > edge ^ SIGN
        states.append(np.where((states[-1] == before) & goes_right, after, states[-1]))
    assert shown(bytesliced, "state") == np.array(states[1:]).tolist()


def test_a_lane_takes_the_steps_that_are_shown():
    layout = lanes.plan_layout(FOREST, BINNING, AVX2)
    row_bytes = BINS[layout.row_bytes.feature[layout.row_bytes.segment]]
    leaves = [np.zeros(len(ROWS), int)]
    for b, (byte, edge, a) in enumerate(step_table(FOREST.trees, layout)[:, :, 0], 1):
        leaves.append(np.where((row_bytes[byte] > edge) & (leaves[-1] >= a), b, leaves[-1]))
    assert shown(lanes, "leaf") == np.array(leaves).tolist()
    assert leaves[-1].tolist() == [0, 1, 2, 3]


def test_the_descent_gives_the_values_that_are_shown():
    paths = Game.of(FOREST).paths
    assert paths.right_share.tolist() == [1 / 2, 3 / 4, 1 / 2]
    assert paths.path_share.tolist() == [1, 1 / 2, 1]
    assert paths.n_points.tolist() == [1]
    x0, x1, bias = treecomp.compile(FOREST).explain(ROWS).T
    np.testing.assert_allclose(shown(descent, "x0")[-1], x0)
    np.testing.assert_allclose(np.sum(shown(descent, "x0 gains"), axis=0), x0)
    np.testing.assert_allclose(shown(descent, "x1")[-1], x1)
    np.testing.assert_allclose(bias, 26.25)
