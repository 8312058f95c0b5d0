"""What people call a forest's features, categories and outputs."""

from functools import cached_property

import numpy as np

from treecomp.ir import Array, Coding, Forest, KeyedTable, PartKind, Transform

_MOST_OUTPUTS = 6  # that a leaf lists


def number(x: float) -> str:
    return f"{x + 0.0:.6g}"


def printable(label: object) -> str:
    """On one line, with control characters spelled out."""
    text = f"{label:.0f}" if isinstance(label, float) and label.is_integer() else str(label)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text) or '""'


class Names:
    def __init__(self, forest: Forest) -> None:
        self._forest = forest

    def column(self, column: int) -> str:
        names = self._forest.columns.names
        return printable(names[column]) if names else f"x[{column}]"

    def sources(self, feature: int) -> list[int]:
        """The user's columns that a feature comes from."""
        column = int(self._forest.features.column[feature])
        return sorted({part.column for part in self._keyed[column][0].parts}) if column in self._keyed else [column]

    def feature(self, feature: int, by_category: bool) -> str:
        names = ", ".join(map(self.column, self.sources(feature)))
        is_statistic = self._forest.features.column[feature] in self._keyed and not by_category
        return f"statistic of {names}" if is_statistic else names

    def category(self, feature: int, code: int) -> str:
        column = int(self._forest.features.column[feature])
        if column in self._keyed:
            table, place = self._keyed[column]
            rows = np.flatnonzero(table.values[1:, place] == code)
            if len(rows) and table.parts[0].kind is PartKind.VALUE:
                return printable(float(table.labels[rows[0]]))
            return f"hash {table.labels.view(np.int64)[rows[0]]}" if len(rows) else f"code {code}"
        own = self._forest.columns.categories.get(column)
        return (
            printable(own.labels[code]) if own and own.coding is Coding.LABELS and code < len(own.labels) else str(code)
        )

    def leaf(self, values: Array, first_output: int) -> list[str]:
        forest, output = self._forest, self._forest.output
        has_classes = output.classes is not None and len(output.classes) == forest.n_outputs
        outputs = range(first_output, first_output + len(values))
        names = [
            printable(output.classes[j]) if output.classes is not None and has_classes else f"output {j}"
            for j in outputs
        ]
        if forest.n_outputs == 1 and not has_classes:
            return [number(values[0])]
        order = np.argsort(-values, kind="stable") if has_classes else np.arange(len(values))
        if has_classes and output.transform is Transform.IDENTITY:  # the values are frequencies
            return [f"{names[j]}: {100 * values[j]:.3g}%" for j in order[:_MOST_OUTPUTS] if values[j] or j == order[0]]
        return [f"{names[j]}: {number(values[j])}" for j in order[:_MOST_OUTPUTS]] + ["..."] * (
            len(values) > _MOST_OUTPUTS
        )

    @cached_property
    def _keyed(self) -> dict[int, tuple[KeyedTable, int]]:
        """By column: its table, and its place in that."""
        derived = [(table, place) for table in self._forest.keyed for place in range(table.width)]
        return dict(enumerate(derived, self._forest.columns.count))
