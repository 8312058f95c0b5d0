"""Plans how many levels walks take before those that have arrived are looked for."""

from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Trees

_LATER_LEVELS = (2, 3, 4, 6)
_MOST_FIRST_LEVELS = 40
_LEAST_COVER, _MOST_COVER = 1e-30, 1e30
# For one walk, against a step in the first passes:
_COST_OF_CHECK = 1.3
_COST_OF_LATER_STEP = 1.2


@dataclass(frozen=True)
class Schedule:
    first_levels: int  # that every walk takes
    later_levels: int  # from one check to the next; 0 if the first levels are enough for any walk
    steps: float  # that a walk costs on average, checks included


@dataclass(frozen=True, eq=False)
class WalkPlan:
    shares: Array  # per node: of the rows, that reach it
    schedule: Schedule


def plan_walks(trees: Trees) -> WalkPlan:
    shares = _row_shares(trees)
    return WalkPlan(shares, _cheapest_schedule(trees.depth[trees.leaves], shares[trees.leaves]))


def _cheapest_schedule(n_steps: Array, weights: Array) -> Schedule:
    """If walks need these counts of steps in these proportions."""
    most_steps = int(n_steps.max(initial=0))
    counts = np.bincount(n_steps, weights, minlength=1)
    share_going_on = 1 - np.cumsum(counts) / max(counts.sum(), 1e-30)  # after each count of steps
    schedules = [Schedule(most_steps, 0, most_steps)]
    for first in range(min(most_steps, _MOST_FIRST_LEVELS)):
        for later in _LATER_LEVELS:
            n_rounds = float(share_going_on[first::later].sum())
            steps = first + _COST_OF_CHECK + n_rounds * (later * _COST_OF_LATER_STEP + _COST_OF_CHECK)
            schedules.append(Schedule(first, later, steps))
    return min(schedules, key=lambda schedule: schedule.steps)


def _row_shares(trees: Trees) -> Array:
    """As in training, if the model says where those rows went. Otherwise every leaf counts alike."""
    cover = trees.nodes.cover
    has_cover = cover.any() and cover.min() >= 0 and cover.max() < _MOST_COVER
    weight = cover + _LEAST_COVER if has_cover else trees.n_leaves
    shares = np.ones(len(cover), np.float32)
    for splits, children in trees.levels:
        left, right = weight[children][::2], weight[children][1::2]
        per_weight = shares[splits] / (left + right)
        shares[children][::2] = left * per_weight
        shares[children][1::2] = right * per_weight
    return shares
