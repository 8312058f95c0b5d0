"""The code that takes a block of rows through a list of steps."""

import functools
from collections.abc import Callable

import numpy as np

from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, I8, INDEX, U8, U64, Pointer, Type
from treecomp.kernel.values import Constant, Name, Value, coerce, select, shuffle
from treecomp.kernel.vectors import LOOKUP_REACH, look_up
from treecomp.lowering.strategies.sliced.bytes.steps import EDGE, FROM, MASK, N_FIELDS, TO, Steps
from treecomp.lowering.strategies.sliced.slots import BAND_ROWS, Slots

_VECTORS_AT_ONCE = (4, 2, 1)  # of rows, which share the work of reading a step
_ROUTE_TYPES: dict[str, Type] = {"list": INDEX, "n_rows": INDEX, "scratch": BUFFER, "out": Pointer(U8, writable=True)}


class ByteRouter:
    """For a target that can look up bytes."""

    def __init__(self, k: Builder, steps: Steps, slots: Slots) -> None:
        self._k = k
        self._slots = slots
        self._vector = k.target.vector(I8)
        self._half = self._vector.lanes // 2
        self._has_masks = steps.has_masks
        self._pair_starts = k.indices("pair_starts", steps.pair_starts)
        self._lengths = k.indices("list_lengths", steps.lengths)
        self._slot_words = k.indices("step_slots", steps.slot * (BAND_ROWS // U64.size))  # which x86 scales for free
        self._fields = k.table("step_fields", np.pad(steps.fields.ravel(), (0, LOOKUP_REACH)))
        self._second_of_pair = k.reserve(U8, self._vector.lanes)
        self._in_pairs = functools.cache(self._define_route_in_pairs)
        self._alone = functools.cache(self._define_route_alone)

    def route(self, list: Value, n_rows: Value, scratch: Value, out: Value, is_symmetric: bool) -> None:
        """Write a byte for each row. The lists must be routed in their order."""
        with self._k.when(n_rows <= self._half):
            self._k.run(self._in_pairs(is_symmetric), list, n_rows, scratch, out)
        with self._k.otherwise():
            self._k.run(self._alone(is_symmetric), list, n_rows, scratch, out)

    def _define_route_alone(self, is_symmetric: bool) -> Function:
        k = self._k
        vector = self._vector

        @k.function(**_ROUTE_TYPES, returns=None)
        def route_bytes(list: Value, n_rows: Value, scratch: Value, out: Value) -> None:
            first = k.let("first", self._pair_starts.index(list >> 1) + (list & 1))
            stop = k.let("stop", first + self._lengths.index(list) * 2)
            n_done = k.variable("n_done", 0)
            for n_vectors in _VECTORS_AT_ONCE:
                offsets = range(0, n_vectors * vector.lanes, vector.lanes)
                for row in k.loop("row", n_rows - offsets[-1], start=n_done, step=offsets.stop):
                    bins = k.let("bins", self._slots.at(scratch, row))
                    states = {offset: k.variable("state", 0, vector) for offset in offsets}
                    for step in k.loop("step", stop, start=first, step=2):
                        in_slot = self._in_slot(bins, step)
                        field = functools.cache(functools.partial(self._field_of_step, step))
                        for offset, state in states.items():
                            bin = (in_slot + self._slots.offset(offset)).load(vector)
                            self._take_step(state, bin, field, is_symmetric)
                    for offset, state in states.items():
                        k.store(out + (row + offset), state)
                    k.assign(n_done, row + offsets.stop)

        return route_bytes

    def _define_route_in_pairs(self, is_symmetric: bool) -> Function:
        k = self._k
        vector = self._vector
        lanes = np.arange(vector.lanes)
        is_second = lanes >= self._half
        field_picks = k.table("field_picks", (np.arange(N_FIELDS)[:, None] + N_FIELDS * is_second).astype(np.uint8))

        @k.function(**_ROUTE_TYPES, returns=None)
        def route_pairs_of_bytes(list: Value, n_rows: Value, scratch: Value, out: Value) -> None:
            """So few rows fill half a vector, so the first list of a pair takes the second along in the other half."""
            kept = k.let("kept", self._second_of_pair.within(scratch))
            with k.when((list & 1).equals(0)):
                bins = k.let("bins", self._slots.at(scratch, Constant(INDEX, 0)))
                picks = [k.let("picks", (field_picks + i * len(lanes)).load(vector.unsigned)) for i in range(N_FIELDS)]
                state = k.variable("state", 0, vector)
                pair = k.let("pair", self._pair_starts + (list >> 1))
                for step in k.loop("step", pair.index(1), start=pair.index(0), step=2):
                    of_first = self._in_slot(bins, step).load(vector)
                    of_second = self._in_slot(bins, step + 1).load(vector)
                    bin = shuffle(of_first, of_second, (lanes + self._half * is_second).tolist())
                    field = functools.partial(self._field_of_pair, step, picks)
                    self._take_step(state, bin, field, is_symmetric)
                for side, destination in enumerate([out, kept]):
                    half_then_zeros = np.where(is_second, len(lanes), lanes + side * self._half)
                    k.store(destination, shuffle(state, Constant(vector, 0), half_then_zeros.tolist()))
            with k.otherwise():
                k.store(out, kept.load(vector))

        return route_pairs_of_bytes

    def _take_step(self, state: Name, bin: Value, field: Callable[[int], Value], is_symmetric: bool) -> None:
        goes_right = (bin & field(MASK) if self._has_masks else bin) > field(EDGE)
        if is_symmetric:
            self._k.assign(state, state | select(goes_right, field(TO), 0))
        else:
            self._k.assign(state, select(state.equals(field(FROM)), select(goes_right, field(TO), state), state))

    def _in_slot(self, bins: Value, step: Value) -> Value:
        return self._k.let("in_slot", bins + self._slot_words.index(step) * U64.size)

    def _field_of_step(self, step: Value, which: int) -> Value:
        byte = (self._fields + which)[step * N_FIELDS]
        return self._k.let("field", coerce(byte, self._vector.unsigned).view(self._vector))

    def _field_of_pair(self, step: Value, picks: list[Value], which: int) -> Value:
        found = look_up(self._k, self._fields + step * N_FIELDS, 2 * N_FIELDS, picks[which])
        return self._k.let("field", found.view(self._vector))
