"""Reads the JSON of LightGBM's `dump_model()`, in which each node holds its children."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers.fields import Json, damaged_or_newer, floats, integers, refuse_unknown
from treecomp.importers.lightgbm.forest import to_forest
from treecomp.importers.lightgbm.model import (
    INTEGER_FIELDS,
    DecisionTypes,
    FeatureInfo,
    MissingType,
    Model,
    TreeLists,
    decision_type,
)
from treecomp.ir import Array, Ensemble, Ragged

_SPLIT_FIELDS = {
    *("split_index", "split_feature", "split_gain", "threshold", "decision_type", "default_left", "missing_type"),
    *("internal_value", "internal_weight", "internal_count", "left_child", "right_child"),
}
_LEAF_FIELDS = {"leaf_index", "leaf_value", "leaf_weight", "leaf_count", "leaf_const", "leaf_features", "leaf_coeff"}
_MISSING_TYPE_NAMES = ("None", "Zero", "NaN")  # in the order of MissingType
_INFINITY = 1e300  # as a dump writes it


def from_dump(dump: Json) -> Ensemble:
    if "average_output" not in dump:
        raise ModelError("dump_model left out the objective before LightGBM 2.2.3; pass the file from save_model")
    trees = _tree_lists([_tree(tree["tree_structure"]) for tree in dump["tree_info"]])
    names = dump["feature_names"]
    if "feature_infos" in dump:
        feature_infos = [_feature_info(dump["feature_infos"].get(name)) for name in names]
    elif dump.get("pandas_categorical"):
        raise ModelError("this dump does not say which columns its labels belong to; pass the file from save_model")
    else:
        feature_infos = _infos_from_splits(trees, len(names))
    return to_forest(Model.of(dump, names, feature_infos, trees))


def _tree_lists(trees: list[dict[str, Array]]) -> TreeLists:
    dtypes = {name: values.dtype for tree in trees for name, values in tree.items()}
    fields = {name: Ragged.of([tree.get(name, ()) for tree in trees], dtype) for name, dtype in dtypes.items()}
    return TreeLists(len(trees), fields)


def _feature_info(entry: Json | None) -> FeatureInfo | None:
    if not entry:
        return None
    return FeatureInfo(float(entry["min_value"]), float(entry["max_value"]), is_categorical=bool(entry["values"]))


def _infos_from_splits(trees: TreeLists, n_columns: int) -> list[FeatureInfo | None]:
    """Dumps from before 3.0 have no ranges. Without labels to place, it is enough to know the categorical columns."""
    by_category = DecisionTypes.unpack(trees["decision_type"].values).by_category
    categorical = set(trees["split_feature"].values[by_category].tolist())
    any_codes = FeatureInfo(0, np.inf, is_categorical=True)
    return [any_codes if column in categorical else None for column in range(n_columns)]


@dataclass
class _NodeLists:
    splits: list[Json] = field(default_factory=list)
    leaves: list[Json] = field(default_factory=list)

    def add(self, node: Json) -> int:
        """Gives the number by which the text format would name this child."""
        if "leaf_value" in node:
            refuse_unknown(node, _LEAF_FIELDS, "a node")
            self.leaves.append(node)
            return ~(len(self.leaves) - 1)
        refuse_unknown(node, _SPLIT_FIELDS, "a node")
        self.splits.append(node)
        return len(self.splits) - 1


def _tree(root: Json) -> dict[str, Array]:
    nodes = _NodeLists()
    nodes.add(root)
    fields: dict[str, list[Any]] = {"decision_type": [], "left_child": [], "right_child": []}
    thresholds = []
    code_sets: list[list[int]] = []
    for split in nodes.splits:  # which grows as children are added
        fields["left_child"].append(nodes.add(split["left_child"]))
        fields["right_child"].append(nodes.add(split["right_child"]))
        fields["decision_type"].append(_decision_type(split))
        if split["decision_type"] == "==":
            thresholds.append(len(code_sets))
            code_sets.append([int(code) for code in str(split["threshold"]).split("||") if code])
        else:
            thresholds.append(split["threshold"])
    threshold = _with_infinities(floats(thresholds, "threshold"))

    fields |= _leaf_fields(nodes.leaves)
    for name in ("split_feature", "split_gain", "internal_value", "internal_count"):
        fields[name] = [split[name] for split in nodes.splits]
    tree = {name: (integers if name in INTEGER_FIELDS else floats)(values, name) for name, values in fields.items()}
    tree["threshold"] = threshold
    tree["codes"] = integers([code for codes in code_sets for code in codes], "threshold")
    tree["set_sizes"] = np.array([len(codes) for codes in code_sets], np.int64)
    return tree


def _decision_type(split: Json) -> int:
    if split["decision_type"] not in ("<=", "==") or split["missing_type"] not in _MISSING_TYPE_NAMES:
        raise damaged_or_newer("a split is of an unknown kind")
    return decision_type(
        by_category=split["decision_type"] == "==",
        default_left=bool(split["default_left"]),
        missing_type=MissingType(_MISSING_TYPE_NAMES.index(split["missing_type"])),
    )


def _with_infinities(threshold: Array) -> Array:
    is_infinite = np.abs(threshold) >= _INFINITY
    return np.where(is_infinite, np.copysign(np.inf, threshold), threshold)


def _leaf_fields(leaves: list[Json]) -> dict[str, list[Any]]:
    is_linear = "leaf_const" in leaves[0]
    fields: dict[str, list[Any]] = {
        "num_leaves": [len(leaves)],
        "is_linear": [is_linear],
        "leaf_count": [leaf.get("leaf_count", 0) for leaf in leaves],
        "leaf_value": [leaf["leaf_value"] for leaf in leaves],
    }
    if is_linear:
        fields["leaf_const"] = [leaf["leaf_const"] for leaf in leaves]
        fields["num_features"] = [len(leaf["leaf_features"]) for leaf in leaves]
        for name in ("leaf_features", "leaf_coeff"):
            fields[name] = [term for leaf in leaves for term in leaf[name]]
    return fields
