"""Generated code that copies rows of Python objects into an array of float64, and their hashes into another.

A list is read first as plain numbers, in which a labelled column holds codes. If it has anything else, the code for
records reads it again with labels, as it does a dict.
"""

import numpy as np

from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BOOL, F32, F64, I32, INDEX, Pointer
from treecomp.kernel.values import Address, Constant, Value, is_nan
from treecomp.predict.shortcut import cpython
from treecomp.predict.shortcut.calling import NONE, call_for_effect, column_settings, decline_if, return_if
from treecomp.predict.shortcut.cpython import api, is_exactly
from treecomp.predict.shortcut.labels import LabelReader
from treecomp.predict.shortcut.settings import DECLINED, SETTINGS, ColumnSetting, Kind, Setting
from treecomp.rows.numbers import EXACT_INTEGERS

_VALUES = Pointer(F64, writable=True)
_SCALARS = (str, float, int, bool, np.float64, np.float32, *cpython.NUMPY_INTEGERS)
_HASHES = Pointer(I32, writable=True)


def define_from_objects(k: Builder, answer: Function, labels: LabelReader | None) -> Function:
    read_number = define_read_number(k, takes_numpy_scalars=labels is not None)
    copy_numbers = _define_copy_numbers(k, read_number)
    copy_labelled = _define_copy_labelled(k, read_number, labels.of_object) if labels else None

    @k.function(settings=SETTINGS, given=INDEX, returns=INDEX)
    def from_objects(settings: Value, given: Value) -> None:
        n_columns = settings[Setting.N_COLUMNS]
        n_hashes = settings[Setting.N_HASHES]
        is_one_row = k.let("is_one_row", settings[Setting.NDIM].equals(1))
        only_row = k.array("only_row", INDEX, 1)
        k.store(only_row, given)
        rows = k.variable("rows", Address(INDEX, only_row))
        n_rows = k.variable("n_rows", 1)
        with k.when(~is_one_row):
            decline_if(k, is_exactly(given, dict))
            k.assign(rows, _items_of(k, given))
            k.assign(n_rows, cpython.length(given))
        decline_if(k, (n_rows > settings[Setting.MOST_ROWS]) | n_rows.equals(0))
        memory = k.let("memory", api("PyMem_Malloc", n_rows * (n_columns * F64.size + n_hashes * I32.size)))
        decline_if(k, memory.equals(0))

        hashes = k.let("hashes", memory + n_rows * n_columns * F64.size)
        arguments = settings, rows.view(Pointer(INDEX)), n_rows, memory.view(_VALUES)
        is_copied = k.variable("is_copied", k.call(copy_numbers, *arguments))
        if copy_labelled:
            with k.when(~is_copied):
                k.assign(is_copied, k.call(copy_labelled, *arguments, hashes.view(_HASHES)))
        result = k.variable("result", NONE)
        with k.when(is_copied):
            is_float64 = Constant(BOOL, 1)
            k.assign(result, k.call(answer, settings, is_float64, memory, n_rows, n_columns, 1, hashes))
        call_for_effect(k, api("PyMem_Free", memory))
        k.give(result)

    return from_objects


def _items_of(k: Builder, sequence: Value) -> Value:
    """The address of the items of a list or a tuple."""
    items = k.variable("items", cpython.tuple_items(sequence))
    with k.when(is_exactly(sequence, list)):
        k.assign(items, cpython.list_items(sequence))
    return items


def define_read_number(k: Builder, takes_numpy_scalars: bool) -> Function:
    @k.function(item=INDEX, value=_VALUES, returns=BOOL)
    def read_number(item: Value, value: Value) -> None:
        """Whether the item is None, or a plain number that is exact as a float64."""
        overflow = k.array("overflow", INDEX, 1)

        def take_if(condition: Value, number: Value | float) -> None:
            with k.when(condition):
                k.store(value, number)
                k.give(True)

        take_if(item.equals(NONE), np.nan)
        with k.when(is_exactly(item, int)):
            take_if(cpython.is_small_integer(item), cpython.small_integer_value(item).to(F64))
        integer_types: tuple[type, ...] = (int, bool)
        if takes_numpy_scalars:
            integer_types += cpython.NUMPY_INTEGERS
            take_if(is_exactly(item, float, np.float64), cpython.float_value(item, F64))
            take_if(is_exactly(item, np.float32), cpython.float_value(item, F32).to(F64))
            take_if(is_exactly(item, np.bool_), item.equals(id(np.True_)).to(F64))
        return_if(k, ~is_exactly(item, *integer_types), False)
        k.store(overflow, 0)
        number = k.let("number", api("PyLong_AsLongLongAndOverflow", item, Address(INDEX, overflow)))
        k.store(value, number.to(F64))
        k.give(overflow[0].equals(0) & (number <= EXACT_INTEGERS) & (number >= -EXACT_INTEGERS))

    return read_number


class _NumberReader:
    """A library may round large integers, unless some float beside them makes float64 of them all."""

    def __init__(self, k: Builder, settings: Value, read_number: Function) -> None:
        self._k = k
        self._settings = settings
        self._read_number = read_number
        self._has_float = k.variable("has_float", Constant(BOOL, 0))
        self._has_large_integer = k.variable("has_large_integer", Constant(BOOL, 0))

    def read(self, item: Value, value: Value) -> None:
        """The function returns false if the item is no number. Floats are the commonest, and are read with no call."""
        k = self._k
        with k.when(is_exactly(item, float, np.float64)):
            k.store(value, cpython.float_value(item, F64))
            k.assign(self._has_float, True)
        with k.otherwise():
            return_if(k, ~k.call(self._read_number, item, value), False)
            largest = k.let("largest", self._settings[Setting.LARGEST_INTEGER].to(F64))
            k.assign(
                self._has_large_integer, self._has_large_integer | (value[0] > largest) | (value[0] < largest * -1.0)
            )

    @property
    def are_exact(self) -> Value:
        return ~self._has_large_integer | (self._has_float & self._settings[Setting.FLOATS_WIDEN].differs(0))


def _define_copy_numbers(k: Builder, read_number: Function) -> Function:
    @k.function(settings=SETTINGS, rows=Pointer(INDEX), n_rows=INDEX, values=_VALUES, returns=BOOL)
    def copy_numbers(settings: Value, rows: Value, n_rows: Value, values: Value) -> None:
        """Whether the rows are sequences that hold only numbers and None, and as many as they should."""
        n_columns = k.let("n_columns", settings[Setting.N_COLUMNS])
        return_if(k, settings[Setting.N_HASHES] > 0, False)
        numbers = _NumberReader(k, settings, read_number)
        for number in k.loop("number", n_rows):
            row = k.let("row", rows[number])
            return_if(k, ~is_exactly(row, list, tuple), False)
            return_if(k, cpython.length(row).differs(n_columns), False)
            items = _items_of(k, row).view(Pointer(INDEX))
            for column in k.loop("column", n_columns):
                numbers.read(k.let("item", items[column]), values + (number * n_columns + column))
        for column in k.loop("column", settings[Setting.TELLING_STOP], start=settings[Setting.TELLING_START]):
            return_if(k, is_nan(values[column]), False)
        k.give(numbers.are_exact)

    return copy_numbers


def _define_copy_labelled(k: Builder, read_number: Function, code_of_object: Function) -> Function:
    has_plain_keys = _define_has_plain_keys(k)

    @k.function(settings=SETTINGS, rows=Pointer(INDEX), n_rows=INDEX, values=_VALUES, hashes=_HASHES, returns=BOOL)
    def copy_labelled(settings: Value, rows: Value, n_rows: Value, values: Value, hashes: Value) -> None:
        """Whether the rows are all dicts or all sequences, and every value is one that this code knows."""
        return_if(k, settings[Setting.TAKES_LABELS].equals(0), False)
        n_columns = k.let("n_columns", settings[Setting.N_COLUMNS])
        are_dicts = k.let("are_dicts", is_exactly(rows[0], dict))
        has_labels = k.variable("has_labels", are_dicts | settings[Setting.NEEDS_TEXT].equals(0))
        numbers = _NumberReader(k, settings, read_number)
        for number in k.loop("number", n_rows):
            row = k.let("row", rows[number])
            items = _checked_items(k, settings, row, are_dicts, has_plain_keys)
            row_hashes = k.let("row_hashes", hashes + number * settings[Setting.N_HASHES])
            for column in k.loop("column", n_columns):
                about = column_settings(k, settings, column)
                kind = k.let("kind", about[ColumnSetting.KIND])
                value = k.let("value", values + (number * n_columns + column))
                k.store(value, 0.0)
                with k.when(kind.differs(Kind.IGNORED)):
                    item = _item(k, row, items, column, about)
                    with k.when(kind.equals(Kind.NUMBER)):
                        numbers.read(item, value)
                    with k.otherwise():
                        code = k.let("code", k.call(code_of_object, about, item))
                        return_if(k, code.equals(DECLINED), False)
                        k.store(value, code)
                        k.assign(has_labels, has_labels | is_exactly(item, str))
                with k.when(kind.equals(Kind.IGNORED) & items.differs(0)):  # rows that hold lists are an error
                    unread = k.let("unread", items.view(Pointer(INDEX))[column])
                    return_if(k, ~(unread.equals(NONE) | is_exactly(unread, *_SCALARS)), False)
                with k.when(about[ColumnSetting.HASH_PLACE] >= 0):
                    k.store(row_hashes + about[ColumnSetting.HASH_PLACE], value[0].to(I32))
        k.give(has_labels & numbers.are_exact)

    return copy_labelled


def _checked_items(k: Builder, settings: Value, row: Value, are_dicts: Value, has_plain_keys: Function) -> Value:
    """The address of a sequence's items, or 0 for a dict. The function returns false for any other row."""
    items = k.variable("row_items", 0)
    with k.when(are_dicts):
        return_if(k, ~is_exactly(row, dict) | settings[Setting.TAKES_DICTS].equals(0), False)
        with k.when(settings[Setting.RESPELLS_NAMES].differs(0)):
            n_keys = k.let("n_keys", api("PyDict_Size", row))
            with k.when(n_keys > settings[Setting.N_COLUMNS]):
                return_if(k, ~k.call(has_plain_keys, row), False)
    with k.otherwise():
        return_if(k, ~is_exactly(row, list, tuple), False)
        return_if(k, cpython.length(row).differs(settings[Setting.N_COLUMNS]), False)
        k.assign(items, _items_of(k, row))
    return items


def _define_has_plain_keys(k: Builder) -> Function:
    @k.function(row=INDEX, returns=BOOL)
    def has_plain_keys(row: Value) -> None:
        """Whether all are text with no space, so that no two spell one name."""
        position = k.array("position", INDEX, 1)
        key = k.array("key", INDEX, 1)
        k.store(position, 0)
        n_keys = k.let("n_keys", api("PyDict_Size", row))
        for _ in k.loop("number", n_keys):
            call_for_effect(k, api("PyDict_Next", row, Address(INDEX, position), Address(INDEX, key), 0))
            return_if(k, ~is_exactly(key[0], str), False)
            space = k.let("space", api("PyUnicode_FindChar", key[0], ord(" "), 0, 2**62, 1))
            return_if(k, space >= 0, False)
        k.give(True)

    return has_plain_keys


def _item(k: Builder, row: Value, items: Value, column: Value, about: Value) -> Value:
    """The function returns false if a dict lacks it."""
    item = k.variable("item", 0)
    with k.when(items.equals(0)):
        k.assign(item, api("PyDict_GetItemWithError", row, about[ColumnSetting.NAME]))  # the quickest lookup
        with k.when(item.equals(0)):
            call_for_effect(k, api("PyErr_Clear"))
            k.assign(item, api("PyDict_GetItem", row, about[ColumnSetting.OTHER_NAME]))
            return_if(k, item.equals(0), False)
    with k.otherwise():
        k.assign(item, items.view(Pointer(INDEX))[column])
    return item
