"""A LightGBM model as its files hold it, with the arrays of the text format."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

from treecomp.importers.fields import Json, check_lengths, refuse_unknown
from treecomp.importers.lightgbm.releases import UNVERSIONED
from treecomp.ir import Array, Ragged
from treecomp.ir.arrays import require

INTEGER_FIELDS = {
    *("num_leaves", "split_feature", "decision_type", "left_child", "right_child", "leaf_count", "internal_count"),
    *("cat_boundaries", "cat_threshold", "is_linear", "num_features", "leaf_features"),
}
FLOAT_FIELDS = {"split_gain", "threshold", "leaf_value", "internal_value", "leaf_const", "leaf_coeff"}
_HEADER_FIELDS = {
    *("tree", "name", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx", "objective"),
    *("average_output", "feature_names", "monotone_constraints", "feature_infos", "tree_sizes", "tree_info"),
    *("feature_importances", "pandas_categorical"),
}
# The bits of a decision_type.
_BY_CATEGORY = 1
_DEFAULT_LEFT = 2
_MISSING_TYPE_SHIFT = 2


@dataclass(frozen=True)
class TreeLists:
    """The fields above by name, each with a list for every tree, which is empty if that tree lacks the field.

    A child that is negative is the leaf `~child`. A category split's threshold is the number of its set within its
    tree, and the sets are in two more fields: `codes`, and `set_sizes`.
    """

    n_trees: int
    fields: dict[str, Ragged]

    def __len__(self) -> int:
        return self.n_trees

    def __getitem__(self, name: str) -> Ragged:
        return self.fields.get(name) or Ragged.empty(self.n_trees)

    def joined(self, name: str, lengths: Array) -> Array:
        """One field of every tree, back to back. Integers may be of a narrow type."""
        check_lengths(self[name].lengths, lengths, name)
        return self[name].values


class MissingType(IntEnum):
    """What a split takes for missing, and sends its default way."""

    NONE = 0  # nothing: NaN is compared as zero
    ZERO = 1  # zero, and NaN
    NAN = 2


@dataclass(frozen=True)
class DecisionTypes:
    """What the decision_type of each split packs into one integer."""

    by_category: Array
    default_left: Array
    missing_type: Array

    @classmethod
    def unpack(cls, packed: Array) -> Self:
        return cls(
            by_category=(packed & _BY_CATEGORY) != 0,
            default_left=(packed & _DEFAULT_LEFT) != 0,
            missing_type=packed >> _MISSING_TYPE_SHIFT,
        )


def decision_type(by_category: bool, default_left: bool, missing_type: MissingType) -> int:
    return _BY_CATEGORY * by_category | _DEFAULT_LEFT * default_left | missing_type << _MISSING_TYPE_SHIFT


@dataclass(frozen=True)
class FeatureInfo:
    """The values that training saw in a column."""

    lowest: float
    highest: float
    is_categorical: bool


@dataclass(frozen=True)
class Model:
    version: str
    n_columns: int
    names: list[str]
    feature_infos: list[FeatureInfo | None]  # None for a column that was of no use, such as a constant one
    label_lists: list[list[Any]] | None  # None unless it was trained from pandas
    n_outputs: int
    objective: str
    is_random_forest: bool
    trees: TreeLists
    declared_categorical: tuple[int, ...] = ()  # the columns that the parameters call so, if the file has those
    # Before 2.2.3 a random forest's leaves are outputs, so their mean is not transformed. None if the file cannot say.
    leaves_are_outputs: bool | None = False

    @classmethod
    def of(cls, header: Json, names: list[str], feature_infos: list[FeatureInfo | None], trees: TreeLists) -> Self:
        refuse_unknown(header, _HEADER_FIELDS, "the header")
        n_columns = int(header["max_feature_idx"]) + 1
        n_outputs = int(header["num_tree_per_iteration"])
        require(n_outputs == int(header["num_class"]), "its counts of classes disagree")
        return cls(
            version=header.get("version", UNVERSIONED),
            n_columns=n_columns,
            names=names,
            feature_infos=feature_infos,
            label_lists=header.get("pandas_categorical"),
            n_outputs=n_outputs,
            objective=header.get("objective", ""),
            is_random_forest=bool(header["average_output"]),
            trees=trees,
        )
