"""Chooses how to evaluate a forest: one strategy for lone rows, and others that take over as blocks grow."""

from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from treecomp.choices import STRATEGIES, StrategyName
from treecomp.errors import InputError
from treecomp.ir import Array, Ensemble
from treecomp.kernel.target import Target
from treecomp.kernel.types import U8
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.strategies import costs
from treecomp.lowering.strategies.lanes import Layout, plan_layout
from treecomp.lowering.strategies.sliced.crowns import MOST_TWIG_LEVELS
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS
from treecomp.lowering.strategies.sliced.twigs import MOST_SLOTS
from treecomp.lowering.strategies.walk import WalkPlan, plan_walks

type Slicing = Literal["bytesliced", "bitsliced"]

SIZES = np.arange(1, BLOCK_ROWS + 1)
# How much each size of block matters. Each doubling counts alike, and whole blocks, of which batches consist, for more.
_WEIGHTS = 1 / SIZES + 4 * (SIZES == BLOCK_ROWS)
# Estimates can be a fifth off, and whole blocks are measured to be quicker by bits for nearly every model.
_DOUBT_OF_BYTES = np.where(SIZES == BLOCK_ROWS, 1.2, 1)
_DOUBT_OF_WALKS = 1.12  # their times depend on the rows and on what else is in the cache, and those of lanes do not
_COST_OF_CODE = 0.005  # a strategy must save this share of the time on average, to be worth compiling
_COST_OF_TABLES = 0.01  # and this much more, if it needs leaf tables of its own


class Stage(NamedTuple):
    slicing: Slicing
    twig_levels: Array  # per tree
    least_rows: int  # of a block that it takes


@dataclass(frozen=True, eq=False)
class Plan:
    """Which strategies to build, before any code is written."""

    by_row: Layout | WalkPlan | None  # for `lanes`, `walk` or `branches`
    stages: tuple[Stage, ...] = ()  # by rising size
    binning: Binning | None = None  # which the stages need

    def describe(self) -> str:
        by_row = "lanes" if isinstance(self.by_row, Layout) else "walk" if self.by_row else "branches"
        return ", ".join([by_row, *(f"{stage.slicing} from {stage.least_rows} rows" for stage in self.stages)])


class _Option(NamedTuple):
    slicing: Slicing
    twig_levels: Array
    ns: Array  # by size


def choose(forest: Ensemble, strategy: StrategyName, target: Target) -> Plan:
    """A strategy that cannot take the forest, or this target, leaves it to `walk`."""
    if strategy not in STRATEGIES:
        raise InputError(f"there is no strategy {strategy!r}; choose from {', '.join(STRATEGIES)}")
    if strategy == "branches":
        return Plan(None)
    walks = plan_walks(forest.trees)
    if strategy == "walk" or not len(forest.trees):
        return Plan(walks)

    binning = Binning.of(forest)
    layout = plan_layout(forest, binning, target) if strategy in ("auto", "lanes") else None
    if strategy == "lanes":
        return Plan(layout or walks)
    slicing_costs = costs.SlicingCosts(forest, binning, target)
    if strategy != "auto":
        best = min(_options(slicing_costs, strategy), key=lambda option: _score(option.ns), default=None)
        return Plan(walks, (Stage(strategy, best.twig_levels, 0),) if best else (), binning)

    by_row: Layout | WalkPlan = walks
    row_ns = costs.nanoseconds(costs.walk_work(forest, binning, walks, SIZES), costs.WALK_NS)
    if layout:
        lanes_ns = costs.nanoseconds(costs.lanes_work(forest, binning, layout, target, SIZES), costs.LANES_NS)
        if lanes_ns[0] < _DOUBT_OF_WALKS * row_ns[0]:
            by_row, row_ns = layout, lanes_ns
    return Plan(by_row, _best_stages(row_ns, slicing_costs), binning)


def twig_choices(slicing_costs: costs.SlicingCosts, slicing: Slicing) -> list[Array]:
    """The levels of each tree's twigs, for each way of cutting them that such slicing can take."""
    forest = slicing_costs.forest
    trees = forest.trees
    if slicing == "bytesliced" and U8 not in slicing_costs.target.lookups:
        return []
    may_be_tall = (trees.is_symmetric | (slicing == "bitsliced")) & (not trees.nodes.linear)
    most_leaves = np.where(may_be_tall, 2 ** (2 * INDEX_BITS), 2**INDEX_BITS)
    least = np.count_nonzero(slicing_costs.crown_sizes >= most_leaves[:, None], axis=1)

    n_slots = 2 * len(slicing_costs.segments)
    most = 0 if trees.nodes.linear or n_slots > MOST_SLOTS else MOST_TWIG_LEVELS
    if least.max() > most:
        return []
    heights = trees.height[: len(trees)]
    return [np.maximum(least, np.minimum(wanted, heights)) for wanted in range(least.min(), most + 1)]


def _options(slicing_costs: costs.SlicingCosts, slicing: Slicing) -> list[_Option]:
    count_work = slicing_costs.bytes_work if slicing == "bytesliced" else slicing_costs.bits_work
    doubt = _DOUBT_OF_BYTES if slicing == "bytesliced" else 1
    return [
        _Option(slicing, levels, doubt * costs.nanoseconds(count_work(levels, SIZES), costs.SLICED_NS))
        for levels in twig_choices(slicing_costs, slicing)
    ]


def _score(ns: Array) -> float:
    """The logarithm of a typical block's time."""
    return float(np.average(np.log(ns), weights=_WEIGHTS))


def _best_stages(row_ns: Array, slicing_costs: costs.SlicingCosts) -> tuple[Stage, ...]:
    """Bytes, bits, both or neither, each with the twigs that suit the sizes that it then takes."""
    choices = ([None, *_options(slicing_costs, slicing)] for slicing in ("bytesliced", "bitsliced"))
    scored = []
    for chosen in product(*choices):
        ns = row_ns
        stages: list[Stage] = []
        for option in filter(None, chosen):
            n_left = int(np.cumsum(np.append(0, _WEIGHTS * np.log(ns / option.ns))).argmin())  # to what came before
            ns = np.concatenate([ns[:n_left], option.ns[n_left:]])
            stages.append(Stage(option.slicing, option.twig_levels, max(2, n_left + 1)))
        n_cuts = len({stage.twig_levels.tobytes() for stage in stages})
        scored.append((_score(ns) + _COST_OF_CODE * len(stages) + _COST_OF_TABLES * n_cuts, tuple(stages)))
    return min(scored, key=lambda pair: pair[0])[1]
