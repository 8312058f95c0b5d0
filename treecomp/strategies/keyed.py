"""Works out the columns of a forest's keyed tables, and lays them out beside the plain ones that its trees read.

Each table is a cuckoo hash table: a key is in one of two slots, so a look-up is two loads and no branch.
"""

import functools
from itertools import count, pairwise

import numpy as np

from treecomp.ir import Array, Forest, PartKind, Ragged
from treecomp.ir.arrays import starts_of
from treecomp.ir.keyed import MULTIPLIER
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import F64, I32, I64, INDEX, U64, Number, Pointer, Type, number_of
from treecomp.kernel.values import Operand, Value
from treecomp.strategies.blocks import BLOCK_ROWS, Rows
from treecomp.strategies.core import staged_columns

HASHES = Pointer(I32)  # row after row, each with one for every hashed column
_MOST_EVICTIONS = 200


class KeyedColumns:
    def __init__(self, k: Builder, forest: Forest) -> None:
        self._k, self._n_hashed, self.precision = k, len(forest.columns.hashed), number_of(forest.rules.precision)
        columns = staged_columns(forest)
        self.count, self._n_plain = len(columns), int(np.sum(columns < forest.columns.count))
        self._plain = k.indices("plain_columns", columns[: self._n_plain])
        bounds = forest.columns.count + starts_of([table.width for table in forest.keyed])
        wanted = [columns[(columns >= start) & (columns < stop)] - start for start, stop in pairwise(bounds)]
        tables = [(table, own) for table, own in zip(forest.keyed, wanted, strict=True) if len(own)]
        self._n_tables = len(tables)

        parts = [part for table, _ in tables for part in table.parts]
        self._kinds = sorted({part.kind for part in parts}, key=lambda kind: kind.value)
        sources = [forest.columns.hashed.index(part.column) if part.kind.reads_hash else part.column for part in parts]
        self._part_starts = k.indices("part_starts", starts_of([len(table.parts) for table, _ in tables]))
        self._part_kinds = k.indices("part_kinds", np.array([part.kind.value for part in parts], np.int64))
        self._part_columns = k.indices("part_columns", np.array(sources, np.int64))
        self._part_operands = k.table("part_operands", np.array([part.operand for part in parts], np.float64))

        hashings, entries = zip(*(_cuckoo(table.keys) for table, _ in tables), strict=True) if tables else ((), ())
        slots = Ragged.of(entries, np.int64)
        keys = [np.append(np.uint64(0), table.keys)[own] for (table, _), own in zip(tables, entries, strict=True)]
        values = Ragged.of([table.values[:, own].ravel() for table, own in tables], np.float32)
        self._hashings = k.table("table_hashings", np.array(hashings, np.uint64))
        self._slot_starts, self._slot_entries = k.indices("slot_starts", slots.starts), k.indices("slots", slots.values)
        self._slot_keys = k.table("slot_keys", Ragged.of(keys, np.uint64).values)
        self._value_starts, self._values = k.indices("value_starts", values.starts), k.table("values", values.values)
        self._first_columns = k.indices("first_columns", self._n_plain + starts_of([len(own) for _, own in tables]))
        self._define = functools.cache(self._define_derive)

    def write(self, rows: Rows, hashes: Value, columns: Value, stride: Operand) -> None:
        """Fill `columns[column * stride + row]`."""
        layout = rows.first, rows.count, rows.row_stride, rows.column_stride
        self._k.run(self._define(rows.first.element), *layout, hashes, columns, stride)

    def _define_derive(self, row_type: Number) -> Function:
        k, out = self._k, Pointer(self.precision, writable=True)
        layout: dict[str, Type] = {
            "first": Pointer(row_type),
            "n_rows": INDEX,
            "row_stride": INDEX,
            "column_stride": INDEX,
        }

        @k.function(**layout, hashes=HASHES, columns=out, stride=INDEX, returns=None)
        def derive(hashes: Value, columns: Value, stride: Value, **layout: Value) -> None:
            """Copies the plain columns, and looks the others up."""
            rows, keys = (
                Rows(layout["first"], layout["n_rows"], layout["row_stride"], layout["column_stride"]),
                k.array("keys", U64, BLOCK_ROWS),
            )
            for plain in k.loop("plain", self._n_plain):
                source = k.let("source", rows.first + self._plain.index(plain) * rows.column_stride)
                for row in k.loop("row", rows.count):
                    k.store(columns + (plain * stride + row), source[row * rows.row_stride].to(self.precision))
            for table in k.loop("table", self._n_tables):
                for row in k.loop("row", rows.count):
                    k.store(keys + row, 0)
                for part in k.loop("part", self._part_starts.index(table + 1), start=self._part_starts.index(table)):
                    self._mix_in(part, rows, hashes, keys)
                self._find(table, rows.count, keys)
                first = k.let("first_column", self._first_columns.index(table))
                width = k.let("width", self._first_columns.index(table + 1) - first)
                for j in k.loop("j", width):
                    values = k.let("values", self._values + (self._value_starts.index(table) + j))
                    column = k.let("column", columns + (first + j) * stride)
                    for row in k.loop("row", rows.count):
                        k.store(column + row, values[keys.index(row) * width].to(self.precision))

        return derive

    def _mix_in(self, part: Value, rows: Rows, hashes: Value, keys: Value) -> None:
        k = self._k
        column = k.let("column", self._part_columns.index(part))
        for kind in self._kinds:
            with k.when(self._part_kinds.index(part).equals(kind.value)):
                for row in k.loop("row", rows.count):
                    if kind.reads_hash:
                        x = hashes[row * self._n_hashed + column]
                    else:
                        x = rows.first[row * rows.row_stride + column * rows.column_stride]
                    mixed = keys[row] + self._part_value(kind, x, self._part_operands[part]).to(U64) * MULTIPLIER
                    k.store(keys + row, mixed * MULTIPLIER)

    def _part_value(self, kind: PartKind, x: Value, operand: Value) -> Value:
        match kind:
            case PartKind.HASH:
                return x.to(I64)
            case PartKind.HASH_EQUALS:
                return x.to(F64).equals(operand)
            case PartKind.ABOVE:
                return x.to(self.precision).to(F64) > operand
            case PartKind.NOT_UP_TO:
                return ~(x.to(self.precision).to(F64) <= operand)
            case PartKind.VALUE:
                return (x.to(F64) + 0.0).view(U64)

    def _find(self, table: Value, n_rows: Value, keys: Value) -> None:
        """Replace each key by its row in the table's values."""
        k = self._k
        first, second, shift = (k.let("hashing", self._hashings[table * 3 + i]) for i in range(3))
        start = k.let("start", self._slot_starts.index(table))
        for row in k.loop("row", n_rows):
            key = k.let("key", keys[row])
            slots = [k.let("slot", start + ((key * odd) >> shift).to(INDEX)) for odd in (first, second)]
            a, b = (self._slot_entries[slot].to(U64) * self._slot_keys[slot].equals(key).to(U64) for slot in slots)
            k.store(keys + row, a | b)


def _cuckoo(keys: Array) -> tuple[tuple[int, int, int], Array]:
    """Two multipliers and a shift that give a key its slots, and for each slot its key's number from 1, or else 0."""
    random = np.random.default_rng(0)
    for attempt in count():
        bits = max(1, (3 * len(keys)).bit_length() + attempt // 4)
        odd = random.integers(2**64, size=2, dtype=np.uint64) | np.uint64(1)
        homes = (keys[:, None] * odd >> np.uint64(64 - bits)).astype(np.int64)
        slots, side, waiting = np.zeros(2**bits, np.int64), np.zeros(len(keys), np.int64), np.arange(len(keys))
        for _ in range(_MOST_EVICTIONS):
            if not len(waiting):
                return (int(odd[0]), int(odd[1]), 64 - bits), slots
            wanted = homes[waiting, side[waiting]]
            evicted = slots[wanted]
            slots[wanted] = waiting + 1
            waiting = np.union1d(waiting[slots[wanted] != waiting + 1], evicted[evicted > 0] - 1)
            side[waiting] ^= 1
    raise AssertionError
