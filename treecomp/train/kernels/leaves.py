"""Gives a boosted tree's leaves their values, from the unrounded gradients, and adds them to the margins."""

import numpy as np

from treecomp.ir import Array
from treecomp.train.kernels.gains import Limits, shrunk
from treecomp.train.kernels.jit import kernel
from treecomp.train.kernels.sorting import Sorter, sort


@kernel
def newton_steps(
    nodes: Array,
    leaves: Array,
    rows: Array,
    gradients: Array,
    hessians: Array,
    weights: Array,
    limits: Limits,
    sums: Array,
    values: Array,
) -> None:
    """Also writes each leaf's cover. `sums` is (nodes, 4) scratch."""
    sums[: len(nodes)] = 0.0
    for row in rows:
        own = sums[leaves[row]]
        own[0], own[1], own[2], own[3] = (
            own[0] + gradients[row],
            own[1] + hessians[row],
            own[2] + weights[row],
            own[3] + 1,
        )
    for number in range(len(nodes)):
        gradient, hessian, count = sums[number, 0], sums[number, 1], sums[number, 3]
        too_small = limits.is_symmetric and (count < limits.min_count or hessian < limits.min_hessian)
        step = -shrunk(gradient, limits.l1) / (hessian + limits.l2)
        values[number], nodes[number].cover = 0.0 if too_small or hessian + limits.l2 <= 0 else step, sums[number, 2]


@kernel
def quantiles(
    leaves: Array, rows: Array, numbers: Array, weights: Array, share: float, sorter: Sorter, sums: Array, values: Array
) -> None:
    """For each leaf, the least of its rows' numbers that has `share` of their weight at or below it, or else 0."""
    sums[: len(values)], values[:] = 0.0, 0.0
    for i in range(len(rows)):
        sorter.values[i], sorter.items[i] = numbers[rows[i]], rows[i]
        sums[leaves[rows[i]], 0] += weights[rows[i]]
    sort(sorter, len(rows))
    for i in range(len(rows)):
        leaf = leaves[sorter.items[i]]
        if sums[leaf, 1] < share * sums[leaf, 0]:
            values[leaf] = sorter.values[i]
        sums[leaf, 1] += weights[sorter.items[i]]


@kernel
def add_tree(
    nodes: Array, features: Array, rate: float, values: Array, leaves: Array, bounds: Array, margins: Array
) -> None:
    """Shrink the values, give each split its leaves' mean, enforce the constraints, and add each row's value.

    Growth has already favoured cuts that keep the constraints, but only these final values can be held to them.
    """
    for number in range(len(nodes) - 1, -1, -1):
        node, left = nodes[number], nodes[number].left
        if left:
            node.cover = nodes[left].cover + nodes[left + 1].cover
            total = nodes[left].cover * values[left] + nodes[left + 1].cover * values[left + 1]
            values[number] = total / node.cover if node.cover > 0 else 0.0
        else:
            values[number] *= rate
    bounds[0, 0], bounds[0, 1] = -np.inf, np.inf
    for number in range(len(nodes)):
        left, lowest, highest = nodes[number].left, bounds[number, 0], bounds[number, 1]
        values[number] = min(max(values[number], lowest), highest)
        if left:
            direction = features[nodes[number].feature].direction
            bounds[left, 0], bounds[left, 1], bounds[left + 1, 0], bounds[left + 1, 1] = (
                lowest,
                highest,
                lowest,
                highest,
            )
            if direction:
                in_order = direction * (values[left + 1] - values[left]) >= 0
                middle = (
                    min(max((values[left] + values[left + 1]) / 2, lowest), highest) if in_order else values[number]
                )
                bounds[left + (direction < 0), 1] = bounds[left + (direction > 0), 0] = middle
    for row in range(len(margins)):
        margins[row] += values[leaves[row]]
