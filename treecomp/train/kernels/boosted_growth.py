"""Grows one boosted tree's shape: by the best leaf, level by level, or with one test for each level."""

from typing import NamedTuple

import numpy as np

from treecomp.ir import Array
from treecomp.train.kernels import team
from treecomp.train.kernels.arithmetic import random_below
from treecomp.train.kernels.boosted_jobs import SEARCH, Shared, lead, partition_rows, work_off
from treecomp.train.kernels.boosted_search import Split, beats
from treecomp.train.kernels.gains import value_and_score
from treecomp.train.kernels.histograms import quantise, sums_of
from treecomp.train.kernels.intrinsics import atomic_load
from treecomp.train.kernels.jit import inline, inner, int64, kernel, part
from treecomp.train.kernels.nodes import NO_LIMIT, SET, THRESHOLD, UNSEEN, add_children, pop, push, start_leaf

LEAF_WISE, DEPTH_WISE, SYMMETRIC = range(3)
BORROWED = 2  # the first histograms serve leaves that cannot keep one
_NOISE = 1e-9  # a gain below this share of the node's score comes from rounding

COUNTERS = np.dtype([(name, "i8") for name in ("n_nodes", "n_codes", "n_free", "n_waiting", "random")])


class Plan(NamedTuple):
    growth: int
    max_depth: int
    max_leaves: int
    min_gain: float
    max_features: int


class Leader(NamedTuple):
    """What only the leading thread touches."""

    plan: Plan
    codes: Array
    splits: Array  # of SPLIT, by node
    waiting: Array  # a heap of nodes
    free: Array  # a stack of histograms
    candidates: Array  # the features that the tree may use
    counters: Array  # one COUNTERS


@kernel
def grow_or_help(
    thread: int,
    shared: Shared,
    leader: Leader,
    gradients: Array,
    hessians: Array,
    n_sampled: int,
    seed: int,
    leaves: Array,
) -> tuple[int, int]:
    """Thread 0 grows a tree on the first `n_sampled` rows, finds every row's leaf, and counts the nodes and the codes.

    Other threads help until they are dismissed or idle. One entry serves both, so that their code is compiled once.
    """
    if thread:
        idle = 0
        while idle < team.PATIENCE and not atomic_load(shared.board, team.DISMISSED, ()):
            idle = 0 if team.watch(shared.board, team.UNCLAIMED, False) else idle + 1
            work_off(shared, thread)
        return 0, 0
    counters, job, nodes, states = leader.counters[0], shared.job[0], shared.nodes, shared.search.leaves
    job.gradient_unit, job.hessian_unit = quantise(
        gradients, hessians, shared.rows[:n_sampled], seed, shared.search.pairs
    )
    _start(shared, leader, n_sampled, seed)
    first, is_symmetric = 0, leader.plan.growth == SYMMETRIC
    while True:  # each turn searches the nodes from `first` on, and then splits one leaf or a whole level
        if job.n_siblings:
            _search(shared, leader, first)
        if not counters.n_waiting:
            break
        first, job.n_siblings, n_right = counters.n_nodes, 0, 0
        for _ in range(counters.n_waiting if is_symmetric else 1):
            number = pop(leader.waiting, counters.n_waiting, states["priority"])
            counters.n_waiting -= 1
            _split(shared, leader, number)
            n_right += nodes[counters.n_nodes - 1].count
        if is_symmetric and leader.splits[first - 1].missing_right == UNSEEN:
            for number in range(first >> 1, first):
                nodes[number].missing_right = 2 * n_right >= n_sampled
        if counters.n_nodes >> 1 >= leader.plan.max_leaves - 1:
            break
    for number in range(counters.n_nodes):
        node, state = nodes[number], states[number]
        if not node.left:
            for row in shared.rows[node.start : node.start + node.count]:
                leaves[row] = number
            for row in shared.rows[state.rest_start : state.rest_start + state.rest_count]:
                leaves[row] = number
    return counters.n_nodes, counters.n_codes


@part
def _start(shared: Shared, leader: Leader, n_sampled: int, seed: int) -> None:
    search, counters = shared.search, leader.counters[0]
    root, siblings = search.leaves[0], search.siblings[0]
    counters.n_nodes, counters.n_codes, counters.n_waiting, counters.random = 1, 0, 0, seed << 31
    counters.n_free = len(leader.free)
    for i in range(len(leader.free)):
        leader.free[i] = BORROWED + len(leader.free) - 1 - i
    start_leaf(shared.nodes[0], 0, n_sampled, 0)
    root.gradient, root.hessian, _ = sums_of(search.pairs, shared.rows[:n_sampled])
    root.rest_start, root.rest_count, root.lowest, root.highest = (
        n_sampled,
        len(shared.rows) - n_sampled,
        -np.inf,
        np.inf,
    )
    root.histogram = _take_histogram(leader, 0)
    siblings.smaller, siblings.larger, siblings.derives = 0, -1, 0
    shared.job[0].n_siblings = leader.plan.max_depth > 0 and leader.plan.max_leaves > 1


@inline
def _take_histogram(leader: Leader, side: int) -> int:
    counters = leader.counters[0]
    if not counters.n_free:
        return side
    counters.n_free -= 1
    return int(leader.free[counters.n_free])


@inline
def _give_back(leader: Leader, histogram: int) -> None:
    if histogram >= BORROWED:
        leader.free[leader.counters[0].n_free] = histogram
        leader.counters[0].n_free += 1


@inline
def _value_and_score(shared: Shared, number: int) -> tuple[float, float]:
    state, job, limits = shared.search.leaves[number], shared.job[0], shared.search.limits
    return value_and_score(
        state.gradient * job.gradient_unit, state.hessian * job.hessian_unit, limits.l1, limits.l2, state
    )


@part
def _search(shared: Shared, leader: Leader, first: int) -> None:
    """Search the newest leaves, and queue those whose best split gains enough."""
    search, counters, plan, candidates = shared.search, leader.counters[0], leader.plan, leader.candidates
    is_symmetric, siblings = plan.growth == SYMMETRIC, search.siblings[0]
    if plan.max_features < len(candidates):
        for side in range(2):
            for drawn in range(len(candidates)):
                if drawn < plan.max_features:
                    counters.random += 1
                    other = drawn + random_below(counters.random, len(candidates) - drawn)
                    candidates[drawn], candidates[other] = candidates[other], candidates[drawn]
                search.in_use[side, candidates[drawn]] = drawn < plan.max_features
    lead(shared, SEARCH, len(search.found))
    level_score = 0.0
    for number in range(first, counters.n_nodes if is_symmetric else first):
        level_score += _value_and_score(shared, number)[1]
    for number in range(first, counters.n_nodes):
        best, state, node = leader.splits[number], search.leaves[number], shared.nodes[number]
        side = int(not is_symmetric and number == siblings.larger)
        best.score, best.feature = -np.inf, -1
        for task in range(len(search.found)):
            if beats(search.found[task, side].score, search.found[task, side].feature, best):
                leader.splits[number] = search.found[task, side]
        own = level_score if is_symmetric else _value_and_score(shared, number)[1]
        if best.score - own <= plan.min_gain + _NOISE * abs(own):
            _give_back(leader, state.histogram)
            continue
        # Without a limit on leaves the order changes nothing, and the deepest first needs the fewest histograms.
        is_limited, state.priority = plan.max_leaves != NO_LIMIT, float(node.depth)
        if is_limited:
            state.priority = best.score - own if plan.growth == LEAF_WISE else -state.priority
        push(leader.waiting, counters.n_waiting, search.leaves["priority"], number)
        counters.n_waiting += 1


@part
def _split(shared: Shared, leader: Leader, number: int) -> None:
    search, counters, job, nodes = shared.search, leader.counters[0], shared.job[0], shared.nodes
    node, state, split, left = nodes[number], search.leaves[number], leader.splits[number], counters.n_nodes
    feature, n_edges = search.layout.features[split.feature], search.n_edges[split.feature]
    edges = shared.bins.edges[shared.bins.starts[split.feature] :][:n_edges]
    _set_test(node, split, feature.is_category, edges, shared.goes_right, leader.codes, counters.n_codes)
    counters.n_codes += 1 + leader.codes[counters.n_codes] if feature.is_category else 0
    job.feature, counters.n_nodes = split.feature, left + 2
    for is_rest in range(1 + (state.rest_count > 0)):
        start, count = (state.rest_start, state.rest_count) if is_rest else (int64(node.start), int64(node.count))
        if len(shared.column):
            _spread_out(shared, split.feature, int64(feature.usual), shared.rows[start : start + count])
        shared.goes_right[n_edges + 1] = node.missing_right == 1
        n_left = partition_rows(shared, start, count)
        if not is_rest:
            add_children(nodes, number, left, n_left)
            search.leaves[left], search.leaves[left + 1] = state, state
        else:
            search.leaves[left].rest_count = n_left
            search.leaves[left + 1].rest_start, search.leaves[left + 1].rest_count = start + n_left, count - n_left
    smaller = left + (nodes[left].count > nodes[left + 1].count)
    larger = 2 * left + 1 - smaller
    small, large, child = search.leaves[smaller], search.leaves[larger], nodes[smaller]
    small.gradient, small.hessian, _ = sums_of(search.pairs, shared.rows[child.start : child.start + child.count])
    large.gradient, large.hessian = state.gradient - small.gradient, state.hessian - small.hessian
    (left_value, left_score), (right_value, right_score) = (
        _value_and_score(shared, left),
        _value_and_score(shared, left + 1),
    )
    node.gain = max(0.0, left_score + right_score - _value_and_score(shared, number)[1])
    if feature.direction:
        search.leaves[left + (feature.direction < 0)].highest = (left_value + right_value) / 2
        search.leaves[left + (feature.direction > 0)].lowest = (left_value + right_value) / 2
    may_split = search.limits.is_symmetric or nodes[larger].count >= 2 * search.limits.min_count
    if child.depth == leader.plan.max_depth or not may_split:
        _give_back(leader, state.histogram)
        return
    siblings = search.siblings[job.n_siblings]
    siblings.smaller, siblings.larger, siblings.derives = smaller, larger, state.histogram >= BORROWED
    small.histogram = _take_histogram(leader, 0)
    large.histogram = state.histogram if siblings.derives else _take_histogram(leader, 1)
    job.n_siblings += 1


@inner
def _set_test(
    node: Split, split: Split, is_category: bool, edges: Array, goes_right: Array, codes: Array, at: int
) -> None:
    """Write a split into its node, and into `goes_right` by bin. A category's edges are its bins' codes."""
    node.feature, node.missing_right, node.kind = split.feature, split.missing_right, SET if is_category else THRESHOLD
    if not is_category:
        node.threshold = edges[split.last_left] if split.last_left < len(edges) else np.inf
        for bin in range(len(edges) + 1):
            goes_right[bin] = bin > split.last_left
        return
    node.operand, codes[at] = at, 0
    for bin in range(len(edges) + 1):
        goes_right[bin] = split.right[bin >> 6] >> (bin & 63) & 1
        if goes_right[bin]:
            codes[at] += 1
            codes[at + codes[at]] = edges[bin]


@inline
def _spread_out(shared: Shared, feature: int, usual: int, rows: Array) -> None:
    """Write a sparse feature's bins into the column, for these rows at least."""
    for row in rows:
        shared.column[row] = usual
    for place in range(shared.table.starts[feature], shared.table.starts[feature + 1]):
        shared.column[shared.table.rows[place]] = shared.bins.of_values[place]
