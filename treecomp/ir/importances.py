"""How much each of a user's columns matters to a forest."""

import numpy as np

from treecomp.ir.arrays import Array
from treecomp.ir.forest import Forest


def by_column(forest: Forest, by_feature: Array) -> Array:
    """Amounts by feature as amounts by column. A looked-up feature's is shared among the columns of its key."""
    count, widths = forest.columns.count, [table.width for table in forest.keyed]
    amounts = np.bincount(forest.features.column, by_feature, count + sum(widths))
    for table, own in zip(forest.keyed, np.split(amounts[count:], np.cumsum(widths)), strict=False):
        for part in table.parts:
            amounts[part.column] += own.sum() / len(table.parts)
    return amounts[:count]


def importances(forest: Forest) -> tuple[str, Array]:
    """Each column's share of the "gain", or of the "splits" if the model stores no gains."""
    nodes, splits = forest.trees.nodes, forest.trees.splits
    gains = np.nan_to_num(nodes.gain[splits], posinf=0).clip(0)
    measure, amounts = ("gain", gains) if gains.any() else ("splits", np.ones(len(splits)))
    totals = by_column(forest, np.bincount(nodes.feature[splits], amounts, len(forest.features)))
    return measure, totals / (totals.sum() or 1.0)
