"""Reads CatBoost's JSON export."""

from typing import NamedTuple

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers.catboost import model as cb
from treecomp.importers.catboost.forest import to_forest
from treecomp.importers.fields import Json, floats, integers, refuse_unknown
from treecomp.importers.number_lists import Kind
from treecomp.ir import Array, Ensemble
from treecomp.ir.arrays import require

LONG_LISTS: dict[str, Kind] = {"leaf_values": "d", "leaf_weights": "d"}
_FIELDS = {"features_info", "model_info", "scale_and_bias", "oblivious_trees", "trees", "ctr_data"}
_FEATURE_FIELDS = {"float_features", "categorical_features", "ctrs", "cat_features_hash"}
_ELEMENT_KINDS = ("cat_feature_value", "float_feature", "cat_feature_exact_value")  # of a counter's combination


class _TreesAndLeaves(NamedTuple):
    trees: cb.SymmetricTrees | cb.LinkedTrees
    leaf_values: Array
    leaf_weights: Array


def from_json(document: Json) -> Ensemble:
    return to_forest(_read_model(document))


def _read_model(document: Json) -> cb.Model:
    features = document["features_info"]
    info = document.get("model_info", {})
    for kind in ("text", "embedding"):
        if features.get(f"{kind}_features"):
            raise cb.unsupported_features(kind)
    refuse_unknown(document, _FIELDS, "the model")
    refuse_unknown(features, _FEATURE_FIELDS, "features_info")
    categories = features.get("categorical_features", [])
    counters = features.get("ctrs", [])
    if counters:
        _refuse_merged_tables(info.get("params", {}).get("cat_feature_params", {}))
    statistics = {name: _statistics(table) for name, table in document.get("ctr_data", {}).items()}
    ensemble = _linked(document["trees"]) if "trees" in document else _symmetric(document["oblivious_trees"])
    scale, bias = document.get("scale_and_bias", (1, 0))
    return cb.Model(
        floats=[_float_feature(feature) for feature in features.get("float_features", [])],
        categories=[_feature(feature) for feature in categories],
        one_hots=[_one_hot_feature(feature) for feature in categories if "values" in feature],
        counters=[_counter(counter, statistics[counter["identifier"]]) for counter in counters],
        trees=ensemble.trees,
        leaf_values=ensemble.leaf_values,
        leaf_weights=ensemble.leaf_weights,
        scale=float(scale),
        bias=floats(np.ravel(bias), "scale_and_bias"),
        info=info,
    )


def _refuse_merged_tables(settings: Json) -> None:
    """The export names a table without its target borders, so of two that differ only in those, one is lost."""
    counter_lists = [
        settings.get("simple_ctrs"),
        settings.get("combinations_ctrs"),
        *settings.get("per_feature_ctrs", {}).values(),
    ]
    for counters in filter(None, counter_lists):
        tables = {(counter["ctr_type"], str(counter.get("target_binarization"))) for counter in counters}
        table_names = {counter["ctr_type"] for counter in counters}
        if len(tables) > len(table_names):
            raise ModelError("CatBoost's JSON export has lost one of this model's counter tables; save it as .cbm")


def _feature(feature: Json) -> cb.Feature:
    return cb.Feature(
        index=int(feature["feature_index"]),
        column=int(feature["flat_feature_index"]),
        name=feature.get("feature_id", ""),
    )


def _borders(feature: Json) -> Array:
    return floats(feature.get("borders") or [], "borders").astype(np.float32)


def _float_feature(feature: Json) -> cb.FloatFeature:
    treatment = feature["nan_value_treatment"]
    require(treatment in cb.NAN_TREATMENTS, "a feature's treatment of NaN is unknown")
    nan_passes = bool(feature["has_nans"]) and treatment == "AsTrue"
    return cb.FloatFeature(**vars(_feature(feature)), borders=_borders(feature), nan_passes=nan_passes)


def _one_hot_feature(feature: Json) -> cb.OneHotFeature:
    return cb.OneHotFeature(feature["feature_index"], integers(feature["values"], "values"))


def _statistics(table: Json) -> cb.CounterStatistics:
    """`hash_map` is one flat list: a key as text, then its statistics, then the next key."""
    buckets = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
    keys = np.array([int(key) for key in buckets[:, 0]], np.uint64)
    is_used = keys != cb.EMPTY_KEY
    rows = buckets[is_used, 1:].astype(np.float64)
    return cb.CounterStatistics(keys[is_used], rows, int(table["counter_denominator"]))


def _combination(elements: list[Json]) -> cb.Combination:
    by_kind: dict[str, list[Json]] = {kind: [] for kind in _ELEMENT_KINDS}
    for element in elements:
        by_kind[element["combination_element"]].append(element)
    border_tests = by_kind["float_feature"]
    hash_tests = by_kind["cat_feature_exact_value"]
    return cb.Combination(
        categories=tuple(element["cat_feature_index"] for element in by_kind["cat_feature_value"]),
        borders=tuple((test["float_feature_index"], float(np.float32(test["border"]))) for test in border_tests),
        hashes=tuple((test["cat_feature_index"], test["value"]) for test in hash_tests),
    )


def _counter(counter: Json, statistics: cb.CounterStatistics) -> cb.Counter:
    combination = _combination(counter["elements"])
    require(counter["ctr_type"] in cb.COUNTER_TYPES, "a counter's type is unknown")
    return cb.Counter(
        combination=combination,
        type=counter["ctr_type"],
        statistics=statistics,
        target_border=int(counter["target_border_idx"]),
        prior_numerator=float(counter["prior_numerator"]),
        prior_denominator=float(counter["prior_denomerator"]),  # as CatBoost spells it
        shift=float(counter["shift"]),
        scale=float(counter["scale"]),
        borders=_borders(counter),
    )


def _symmetric(trees: list[Json]) -> _TreesAndLeaves:
    depths = []
    splits = []
    values = []
    weights = []
    for tree in trees:
        levels = [split["split_index"] for split in tree["splits"] or ()]
        n_leaves = 2 ** len(levels)
        depths.append(len(levels))
        splits += levels
        values.append(floats(tree["leaf_values"], "leaf_values").reshape(n_leaves, -1))
        weights.append(floats(tree.get("leaf_weights", ()), "leaf_weights"))
    shape = cb.SymmetricTrees(np.array(depths), integers(splits, "split_index"))
    return _TreesAndLeaves(shape, np.concatenate(values), np.concatenate(weights))


def _linked(roots: list[Json]) -> _TreesAndLeaves:
    nodes = list(roots)
    leaves: list[Json] = []
    split_of_node = []
    left_of_node = []
    leaf_of_node = []
    for node in nodes:  # which grows as children are found
        if "value" in node:
            split_of_node.append(cb.ABSENT)
            left_of_node.append(cb.ABSENT)
            leaf_of_node.append(len(leaves))
            leaves.append(node)
        else:
            require(node["split"]["split_index"] >= 0, "a split's index is out of range")
            split_of_node.append(node["split"]["split_index"])
            left_of_node.append(len(nodes))
            leaf_of_node.append(cb.ABSENT)
            nodes += [node["left"], node["right"]]
    left = np.array(left_of_node, np.int64)
    shape = cb.LinkedTrees(
        roots=np.arange(len(roots)),
        split=integers(split_of_node, "split_index"),
        left=left,
        right=left + 1,
        leaf=np.array(leaf_of_node, np.int64),
    )
    values = floats(np.ravel([leaf["value"] for leaf in leaves]), "value")
    weights = floats([leaf.get("weight", 0) for leaf in leaves], "weight")
    return _TreesAndLeaves(shape, values.reshape(len(leaves), -1), weights)
