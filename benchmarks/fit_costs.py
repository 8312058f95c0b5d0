"""Fits the planner's cost model to this machine.

    python -m benchmarks.fit_costs [WORKLOAD ...]

It times each strategy on each workload, by default all that take plain arrays, and prints the constants of
treecomp/lowering/strategies/costs.py in the form that they have there. Run it on an idle machine.
"""

import sys
from collections import defaultdict
from itertools import compress
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import nnls

import treecomp
from benchmarks.timing import batches_of, call_seconds
from benchmarks.workloads import TABLES, WORKLOADS
from treecomp.backends.host import host_target
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.core import core_of
from treecomp.lowering.strategies import costs, planner
from treecomp.lowering.strategies.lanes import plan_layout
from treecomp.lowering.strategies.walk import plan_walks
from treecomp.passes import simplify

_ROW_SIZES = np.array([4, 16])
_BLOCK_SIZES = np.array([16, 32, 64, 128, 256, 512])
_CALL_NS = 700  # the way into a kernel, which all strategies pay
_MOST_REGRET = 2  # a way of slicing counts only at the sizes where its estimate is within this of the best


class Sample(NamedTuple):
    work: list  # the counts of one of the named tuples of `costs`
    ns: float


def samples_of(plan, forest, rows, sizes, work):
    with mock.patch("treecomp.lowering.batch.choose", return_value=plan):
        predict = treecomp.compile(forest, threads=1).predict_raw
    seconds = call_seconds({size: (predict, batches_of(rows, size)) for size in sizes}, rounds=3, seconds_a_round=0.01)
    by_size = np.transpose([np.broadcast_to(count, len(sizes)) for count in work])
    return [Sample(counts, seconds[size][0] * 1e9 - _CALL_NS) for size, counts in zip(sizes, by_size, strict=True)]


def measure(workload):
    """Samples, by the name of the constants that they bear on."""
    forest = treecomp.load(workload.source())
    if forest.aggregation.median_weights is not None:  # sorting the leaves takes most of its time
        return
    rows = workload.rows()
    target = host_target()
    core = core_of(simplify(forest), staged=bool(forest.keyed))
    binning = Binning.of(core)
    walks = plan_walks(core.trees)

    work = costs.walk_work(core, binning, walks, _ROW_SIZES)
    yield "WALK_NS", samples_of(planner.Plan(walks), forest, rows, _ROW_SIZES, work)
    if layout := plan_layout(core, binning, target):
        work = costs.lanes_work(core, binning, layout, target, _ROW_SIZES)
        yield "LANES_NS", samples_of(planner.Plan(layout), forest, rows, _ROW_SIZES, work)

    slicing_costs = costs.SlicingCosts(core, binning, target)
    options = [
        (planner.Stage(slicing, levels, least_rows=0), count_work(levels, _BLOCK_SIZES))
        for slicing, count_work in [("bytesliced", slicing_costs.bytes_work), ("bitsliced", slicing_costs.bits_work)]
        for levels in planner.twig_choices(slicing_costs, slicing)
    ]
    estimates = np.array([costs.nanoseconds(work, costs.SLICED_NS) for _, work in options])
    for (stage, work), ns in zip(options, estimates, strict=True):
        is_contender = ns < _MOST_REGRET * estimates.min(axis=0)
        if is_contender.any():
            samples = samples_of(planner.Plan(walks, (stage,), binning), forest, rows, _BLOCK_SIZES, work)
            yield "SLICED_NS", list(compress(samples, is_contender))


def fit(samples, current):
    """Non-negative least squares on relative errors. Work that no sample has keeps its current time."""
    work_per_ns = np.array([np.divide(sample.work, sample.ns) for sample in samples])
    fitted, _ = nnls(work_per_ns, np.ones(len(samples)))
    is_measured = work_per_ns.any(axis=0)
    return type(current)(*(float(f"{ns:.3g}") for ns in np.where(is_measured, fitted, current)))


def median_error(samples, ns_per_unit):
    return np.median([abs(costs.nanoseconds(sample.work, ns_per_unit) / sample.ns - 1) for sample in samples])


def main(names):
    if unknown := set(names) - set(WORKLOADS):
        sys.exit(f"there is no workload {unknown.pop()!r}; choose from {', '.join(WORKLOADS)}")
    samples_by_name = defaultdict(list)
    for workload in names or [name for name, workload in WORKLOADS.items() if workload not in TABLES]:
        print(f"timing {workload}", file=sys.stderr)
        for name, samples in measure(WORKLOADS[workload]):
            samples_by_name[name] += [sample for sample in samples if sample.ns > _CALL_NS]  # noise swamps less
    for name, samples in samples_by_name.items():
        current = getattr(costs, name)
        fitted = fit(samples, current)
        errors = f"{median_error(samples, fitted):.0%}, against {median_error(samples, current):.0%} now"
        print(f"# From {len(samples)} times. The median error is {errors}.")
        print(f"{name} = {fitted}")


if __name__ == "__main__":
    main(sys.argv[1:])
