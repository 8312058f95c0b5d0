"""What a shortcut is told of a model: an array of 64-bit words, and for records and frames a row for each column.

A shortcut does not know what a label means. That is found out here, by asking `rows/` about each kind of value.
"""

import sys
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from treecomp.backends.native import NativeCode
from treecomp.ir import Accepts, Array, Categories, Coding, Columns, Domain, Forest, InputRules
from treecomp.ir.answers import Answer
from treecomp.ir.derived import PLAIN, Form
from treecomp.kernel.types import F32, F64, INDEX, Pointer
from treecomp.lowering import abi
from treecomp.rows.columns import Labelled
from treecomp.rows.labels import numbers_of_labels
from treecomp.rows.numbers import EXACT_INTEGERS
from treecomp.rows.placement import telling_columns

SETTINGS = Pointer(INDEX)
DECLINED = np.inf  # in place of a code
HASH_IT = -np.inf
# In place of an `Answer`: the bytes of the values, as float64, and then of the hashes. It takes any count of rows.
GATHERED = len(Answer)

# A call of a few microseconds keeps the GIL, since getting it back may take longer. Its work is counted in nodes of the
# model times rows.
_MOST_WORK_UNDER_THE_GIL = 400_000
_WORK_PER_VALUE = 10
_EXACT_AS_FLOAT32 = 2**24
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # the least float64 that rounds to a float32 infinity
_ANY_VALUE = Domain()
_UNLISTED_TEXT = "\0a label that no model lists"
_UNLISTED_NUMBER = -(2**62) + 1


class Callee(NamedTuple):
    """The kernel that a shortcut leads to."""

    forest: Forest
    form: Form
    code: NativeCode
    most_rows: int
    scratch_cell: Array  # holds the address of a scratch area, or 0 while a call is using it


class Setting(IntEnum):
    FLOAT32_ENTRY = 0  # the addresses of the model's batch entries, which must stay adjacent
    FLOAT64_ENTRY = auto()
    ANSWER = auto()
    NDIM = auto()  # 2 if it takes rows, and 1 if it takes one row
    N_COLUMNS = auto()
    N_HASHES = auto()
    MOST_ROWS = auto()
    MOST_ROWS_UNDER_THE_GIL = auto()
    ANSWER_WIDTH = auto()
    ANSWER_TYPE_NUMBER = auto()  # NumPy's
    TAKES_FLOAT32 = auto()  # not if such rows need another kernel
    LARGEST_INTEGER = auto()  # up to which every cast that the library might make gives the same
    FLOATS_WIDEN = auto()  # whether any float among the rows keeps larger ones exact
    REFUSED_MAGNITUDE = auto()  # a float64: the model refuses values this large; 0 if it takes anything
    REFUSES_NAN = auto()
    SCRATCH_CELL = auto()
    # A list of numbers is declined if its first row has a NaN in this range of columns, since it may then hold labels.
    TELLING_START = auto()
    TELLING_STOP = auto()
    # For records and frames:
    COLUMNS = auto()  # points to the columns' rows
    HAS_DOMAINS = auto()
    TAKES_LABELS = auto()
    NEEDS_TEXT = auto()  # whether a list that has no text holds codes, and not labels
    TAKES_DICTS = auto()
    RESPELLS_NAMES = auto()  # so that two keys of a dict may mean one column


class Kind(IntEnum):
    NUMBER = 0
    IGNORED = auto()
    LABELLED = auto()
    HASHED = auto()


class ColumnSetting(IntEnum):
    KIND = 0
    NAME = auto()  # a str
    OTHER_NAME = auto()  # as the user most likely spelt it
    CODES = auto()  # a dict, with a float for each listed label
    HASH_PLACE = auto()  # -1 unless the kernel takes a hash for it
    HASHES_ALL_TEXT = auto()
    N_TAKEN = auto()  # of the only numbers that it takes; -1 if it takes any within its range
    TAKEN = auto()  # points to those, rising
    TAKES_MISSING = auto()
    # The others are float64.
    LOW = auto()
    HIGH = auto()
    IF_NONE = auto()  # a code or a hash, or else DECLINED or HASH_IT
    IF_NAN = auto()
    IF_OTHER_TEXT = auto()
    IF_OTHER_INTEGER = auto()


class Settings:
    """It holds every object that the words point to."""

    def __init__(self, callee: Callee, by_column: bool) -> None:
        self._callee = callee
        self._held: list[object] = []
        columns = callee.forest.columns
        self._hash_places = {column: place for place, column in enumerate(columns.hashed)}
        self._columns = np.zeros((columns.count if by_column else 0, len(ColumnSetting)), np.int64)
        kinds = _kinds(columns) if by_column else []
        for column, kind in enumerate(kinds):
            for setting, value in self._column_settings(columns, column, kind).items():
                self._columns[column, setting] = _word(value) if setting >= ColumnSetting.LOW else value

    def by_answer(self, ndim: int) -> Array:
        forest, form, code, most_rows, scratch_cell = self._callee
        columns = forest.columns
        entries = dict(zip(abi.ROW_TYPES, code.kernel.entries, strict=True))
        work_per_row = forest.n_nodes + _WORK_PER_VALUE * columns.count
        telling = _telling_range(columns)
        values: dict[Setting, Any] = {
            Setting.FLOAT32_ENTRY: code.address(entries[F32]),
            Setting.FLOAT64_ENTRY: code.address(entries[F64]),
            Setting.ANSWER: [*Answer, GATHERED],
            Setting.NDIM: ndim,
            Setting.N_COLUMNS: columns.count,
            Setting.N_HASHES: len(columns.hashed),
            Setting.MOST_ROWS: [*[most_rows] * len(Answer), sys.maxsize],
            Setting.MOST_ROWS_UNDER_THE_GIL: _MOST_WORK_UNDER_THE_GIL // work_per_row,
            Setting.ANSWER_WIDTH: [*(abi.answer_width(forest, answer) for answer in Answer), 0],
            Setting.ANSWER_TYPE_NUMBER: [*(abi.answer_type(forest, answer).dtype.num for answer in Answer), 0],
            Setting.TAKES_FLOAT32: form != PLAIN or not columns.groups,
            Setting.LARGEST_INTEGER: largest_integer(forest.rules),
            Setting.FLOATS_WIDEN: floats_widen(columns),
            Setting.REFUSED_MAGNITUDE: _word(_refused_magnitude(forest.rules)),
            Setting.REFUSES_NAN: forest.rules.accepts is Accepts.FINITE,
            Setting.SCRATCH_CELL: scratch_cell.ctypes.data,
            Setting.TELLING_START: telling.start,
            Setting.TELLING_STOP: telling.stop,
            Setting.COLUMNS: self._columns.ctypes.data,
            Setting.HAS_DOMAINS: bool(columns.domains),
            Setting.TAKES_LABELS: columns.is_placed and not columns.times,
            Setting.NEEDS_TEXT: bool(columns.labelled),
            Setting.TAKES_DICTS: len(columns.places) == columns.count,
            Setting.RESPELLS_NAMES: columns.spaces_as_underscores,
        }
        words = np.empty((GATHERED + 1, len(Setting)), np.int64)
        for setting in Setting:
            words[:, setting] = values[setting]
        return words

    def _column_settings(self, columns: Columns, column: int, kind: Kind) -> dict[ColumnSetting, Any]:
        domain = columns.domains.get(column, _ANY_VALUE)
        name = columns.keys[column] if columns.keys else ""
        other_name = name.replace("_", " ") if columns.spaces_as_underscores else name
        self._held += name, other_name
        settings: dict[ColumnSetting, Any] = {
            ColumnSetting.KIND: kind,
            ColumnSetting.NAME: id(name),
            ColumnSetting.OTHER_NAME: id(other_name),
            ColumnSetting.HASH_PLACE: self._hash_places.get(column, -1),
            ColumnSetting.N_TAKEN: -1 if domain.labels is None else len(domain.labels),
            ColumnSetting.TAKES_MISSING: domain.takes_missing,
            ColumnSetting.LOW: domain.low,
            ColumnSetting.HIGH: domain.high,
        }
        if domain.labels is not None:
            taken = np.array([*sorted(domain.labels), np.nan])
            self._held.append(taken)
            settings[ColumnSetting.TAKEN] = taken.ctypes.data
        if kind in (Kind.LABELLED, Kind.HASHED):
            settings |= self._label_settings(columns.categories[column], _is_surely_placed(columns))
        return settings

    def _label_settings(self, categories: Categories, is_surely_placed: bool) -> dict[ColumnSetting, Any]:
        listed = [label for label in categories.labels if label is not None]
        codes = dict(zip(listed, _codes_of(listed, categories), strict=True))
        self._held.append(codes)
        probes = {
            ColumnSetting.IF_NONE: None,
            ColumnSetting.IF_NAN: np.nan,
            ColumnSetting.IF_OTHER_TEXT: _UNLISTED_TEXT,
            ColumnSetting.IF_OTHER_INTEGER: _UNLISTED_NUMBER,
        }
        settings: dict[ColumnSetting, Any] = {ColumnSetting.CODES: id(codes)}
        settings[ColumnSetting.HASHES_ALL_TEXT] = categories == Categories(Coding.HASHES)
        for setting, probe in probes.items():
            settings[setting] = _codes_of([probe], categories)[0] if is_surely_placed else DECLINED
        if categories.coding is Coding.HASHES and not (categories.substitutes and categories.substitutes[-2]):
            for setting in ColumnSetting.IF_OTHER_TEXT, ColumnSetting.IF_OTHER_INTEGER:
                settings[setting] = DECLINED if settings[setting] == DECLINED else HASH_IT
        return settings


def _word(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def _kinds(columns: Columns) -> list[Kind]:
    kinds = dict.fromkeys(columns.labelled, Kind.LABELLED) | dict.fromkeys(columns.hashed, Kind.HASHED)
    kinds |= dict.fromkeys(columns.ignored, Kind.IGNORED)
    return [kinds.get(column, Kind.NUMBER) for column in range(columns.count)]


def _codes_of(labels: list[Any], categories: Categories) -> list[float]:
    numbers, faults = numbers_of_labels(Labelled(np.arange(len(labels)), labels), categories)
    return [DECLINED if place in faults else float(number) for place, number in enumerate(numbers[:-1].tolist())]


def _is_surely_placed(columns: Columns) -> bool:
    """Whether no null or unlisted label can be a sign that the model's lists of labels belong to other columns."""
    has_rivals = columns.candidates is None or not columns.candidates.keys() <= columns.labelled.keys()
    return not has_rivals or all(labels.is_text for labels in columns.unplaced)


def floats_widen(columns: Columns) -> bool:
    """Floats that are codes do not count, and a shortcut does not tell those from others."""
    return len(columns.categories) == len(columns.labelled)


def largest_integer(rules: InputRules) -> int:
    casts = {rules.other_types_as, rules.objects_as, rules.integer_frames_as}
    return EXACT_INTEGERS if rules.precision is np.float32 or casts == {np.float64} else _EXACT_AS_FLOAT32


def _refused_magnitude(rules: InputRules) -> float:
    if rules.accepts is Accepts.ANYTHING:
        return 0.0
    return _FLOAT32_OVERFLOW if rules.precision is np.float32 else np.inf


def _telling_range(columns: Columns) -> range:
    """Numbers are in doubt only if all columns of text are missing, so where those are known, the first will do."""
    telling = telling_columns(columns)
    if not telling:
        return range(0)
    last = telling[0] if columns.is_placed else telling[-1]
    return range(telling[0], last + 1)
