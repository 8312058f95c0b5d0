"""What this CPU can do at best with the work that bit-slicing gives it, beside what a batch takes."""

import numpy as np

import treecomp
from benchmarks.timing import best_seconds
from treecomp.backends import llvm_jit
from treecomp.backends.host import host_target
from treecomp.backends.native import ffi
from treecomp.kernel.builder import Builder
from treecomp.kernel.types import F32, INDEX, U8, U64, Pointer, number_of
from treecomp.kernel.vectors import look_up, lookup_pieces, plane_type
from treecomp.lowering.arrays import bits_for
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.shapes import leaf_counts, tree_heights
from treecomp.lowering.strategies.sliced.bits.masks import MASK_WORDS
from treecomp.lowering.strategies.sliced.segments import plan_segments
from treecomp.lowering.strategies.sliced.tables import mask_reads
from treecomp.passes import simplify

_CHAINS = 8  # of steps that do not wait for each other
_ITERATIONS = 2**14
_N_POSITIONS = 2**12  # at which masks are read, over and over
_ROWS = 10_240


def _nanoseconds_per_step(make_step):
    """`make_step(k)` gives a function that emits one step on a vector, given the loop's counter and the chain."""
    k = Builder(host_target())
    step = make_step(k)
    vector = k.target.vector(U8)

    @k.function(n=INDEX, out=Pointer(U8, writable=True))
    def repeat(n, out):
        states = [k.variable("state", (out + chain * vector.size).load(vector)) for chain in range(_CHAINS)]
        for counter in k.loop("counter", n * _CHAINS, step=_CHAINS):
            for chain, state in enumerate(states):
                k.assign(state, step(state, counter, chain))
        for chain, state in enumerate(states):
            k.store(out + chain * vector.size, state)

    code = llvm_jit.build(k.kernel(repeat))
    run = code.function(repeat)
    out = ffi.from_buffer(np.zeros(vector.size * _CHAINS, np.uint8))
    return best_seconds(lambda: run(_ITERATIONS, out)) * 1e9 / (_ITERATIONS * _CHAINS)


def _nanoseconds_per_mask_read(n_masks):
    """Of one of so many masks, in no order."""

    def make_step(k):
        vector = k.target.vector(U64)
        masks = k.table("masks", np.ones(n_masks * MASK_WORDS, np.uint64))
        mask_numbers = np.random.default_rng(0).integers(n_masks, size=_N_POSITIONS)
        offsets = k.indices("offsets", mask_numbers * MASK_WORDS)

        def step(state, counter, chain):
            mask = k.let("mask", masks + (offsets + chain).index(counter & (_N_POSITIONS - 1)))
            for word in range(0, MASK_WORDS, vector.lanes):
                state = state ^ (mask + word).load(vector).view(state.type)
            return state

        return step

    return _nanoseconds_per_step(make_step)


def _nanoseconds_per_shuffle():
    def make_step(k):
        table = k.table("table", np.zeros(256, np.uint8))
        return lambda state, counter, chain: look_up(k, table, k.target.lookups[U8][0], state)

    return _nanoseconds_per_step(make_step)


def _shuffles_to_bin_a_row(binning, target):
    levels = [level for depth in plan_segments(binning).depth.tolist() for level in range(depth)]
    return sum(lookup_pieces(target, F32, 2**level) for level in levels) / target.vector(F32).lanes


def _shuffles_to_add_a_row(forest, target):
    margin = number_of(forest.base.dtype)
    vectors_per_row = margin.size / target.vector_bytes
    table_sizes = 2 ** bits_for(leaf_counts(forest.trees).clip(2))
    total = 0
    for n_entries in table_sizes.tolist():
        plane = plane_type(target, margin, n_entries) or F32
        interleavings = np.log2(margin.size / plane.size)
        total += (lookup_pieces(target, plane, n_entries) + interleavings) * vectors_per_row
    return total


def beside_the_limit(workload):
    """Each stage counts only the instruction that bounds it: reads of masks, or shuffles."""
    model = treecomp.compile(workload.source(), threads=1)
    rows = workload.rows()[:_ROWS]
    target = host_target()
    forest = simplify(model.forest)
    binning = Binning.of(forest)

    shuffle_ns = _nanoseconds_per_shuffle()
    mask_read_ns = _nanoseconds_per_mask_read(len(binning.edges.values))
    trees = forest.trees
    mask_reads_per_row = (
        mask_reads(tree_heights(trees), leaf_counts(trees), trees.is_symmetric).min(axis=0).sum() / BLOCK_ROWS
    )
    stages = {
        "binning": _shuffles_to_bin_a_row(binning, target) * shuffle_ns,
        "routing": mask_reads_per_row * mask_read_ns,
        "adding": _shuffles_to_add_a_row(forest, target) * shuffle_ns,
    }
    limit = sum(stages.values())
    measured = best_seconds(lambda: model.predict_raw(rows)) * 1e9 / _ROWS
    cells = {name: f"{ns:.0f}" for name, ns in (stages | {"limit": limit, "measured": measured}).items()}
    return {"workload": workload.name, **cells, "share of the limit's speed": f"{limit / measured:.0%}"}
