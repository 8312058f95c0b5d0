"""Reads the text that LightGBM's `save_model` writes.

It has a header and then a block for each tree, all in lines of `key=value`. A trailer follows, with the importances,
the training parameters and the labels of pandas categories.
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, pairwise

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers.fields import BITSET_WORD_BITS, bitset_members, refuse_unknown
from treecomp.importers.lightgbm.model import FLOAT_FIELDS, INTEGER_FIELDS, FeatureInfo, Model, TreeLists
from treecomp.importers.lightgbm.releases import UNVERSIONED
from treecomp.importers.number_lists import ListParser
from treecomp.ir import Ragged
from treecomp.ir.arrays import require

_NUMBER_FIELDS = INTEGER_FIELDS | FLOAT_FIELDS
_TREE_FIELDS = _NUMBER_FIELDS | {"Tree", "num_cat", "leaf_weight", "internal_weight", "shrinkage"}
_LONGEST_KEY = 100
_TREES_AT_ONCE = 64
_ENDS_OF_TREES = (b"\nend of trees", b"\nfeature importances:")  # before 2.2, the importances come straight after
_START_OF_TREE = b"\nTree="


def parse_text(content: bytes) -> Model:
    content = content.replace(b"\r", b"\n")
    body_size, trailer = _body_size_and_trailer(content)
    starts = _block_starts(content, body_size)
    blocks = (_key_values(content, start, stop) for start, stop in pairwise([*starts, body_size]))
    header = {key: str(value, "utf-8").strip(" \t") for key, value in next(blocks).items()}
    if "tree_sizes" in header:
        require(len(header["tree_sizes"].split()) == len(starts) - 1, "its counts of trees disagree")
    trees = _tree_lists(blocks, n_trees=len(starts) - 1)

    labels_line = re.search(r"^pandas_categorical:(.*)", trailer, re.MULTILINE)
    as_in_dump = {
        "average_output": "average_output" in header,  # a line that has no value
        "pandas_categorical": json.loads(labels_line[1]) if labels_line else None,
    }
    feature_infos = [_feature_info(entry) for entry in header["feature_infos"].split()]
    model = Model.of(header | as_in_dump, header["feature_names"].split(" "), feature_infos, trees)
    return replace(
        model,
        declared_categorical=_declared_categorical(trailer),
        leaves_are_outputs=_leaves_are_outputs(model, trailer),
    )


def _body_size_and_trailer(content: bytes) -> tuple[int, str]:
    for end in _ENDS_OF_TREES:
        if (size := content.find(end)) >= 0:
            return size, content[size + len(end) :].decode()
    raise ModelError('the model is cut off: the line "end of trees" is absent')


def _block_starts(content: bytes, size: int) -> list[int]:
    """Of the header, and then of each tree."""
    starts = [len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0]
    while (start := content.find(_START_OF_TREE, starts[-1] + 1, size)) >= 0:
        starts.append(start)
    return starts


def _key_values(content: bytes, start: int, stop: int) -> dict[str, memoryview]:
    """Of the lines between two places. The values are not copied."""
    whole = memoryview(content)
    fields = {}
    while start < stop:
        end = content.find(b"\n", start)  # the line that ends the trees follows, so there is one
        key, _, _ = content[start : min(end, start + _LONGEST_KEY)].partition(b"=")
        name = key.strip().decode()
        if name or content[start:end].strip():
            if name in fields:
                raise ModelError("the model is damaged: a field is given twice")
            fields[name] = whole[start + len(key) + 1 : end]
        start = end + 1
    return fields


def _feature_info(entry: str) -> FeatureInfo | None:
    """A numeric column's entry is its range in brackets, and a categorical one's is its codes."""
    if entry == "none":
        return None
    values = [float(value) for value in entry.strip("[]").split(":")]
    return FeatureInfo(min(values), max(values), is_categorical=not entry.startswith("["))


def _declared_categorical(trailer: str) -> tuple[int, ...]:
    line = re.search(r"^\[categorical_feature: ([\d,]*)\]", trailer, re.MULTILINE)
    return tuple(int(column) for column in re.findall(r"\d+", line[1])) if line else ()


def _leaves_are_outputs(model: Model, trailer: str) -> bool | None:
    if not model.is_random_forest or model.version not in (UNVERSIONED, "v2"):
        return False
    is_from_2_2 = "\n[refit_decay_rate:" in trailer  # a parameter that 2.2.0 added
    return None if is_from_2_2 else True


def _tree_lists(blocks: Iterator[dict[str, memoryview]], n_trees: int) -> TreeLists:
    """Each field is parsed for many trees at once."""
    parser = ListParser()
    parts: dict[str, list[Ragged]] = {name: [] for name in sorted(_NUMBER_FIELDS)}
    for numbered in batched(enumerate(blocks), _TREES_AT_ONCE, strict=False):
        for number, block in numbered:
            _check_block(block, number)
        for name, its_parts in parts.items():
            its_parts.append(_numbers(name, [block.get(name, b"") for _, block in numbered], parser))
    trees = TreeLists(n_trees, {name: Ragged.joined(parts.pop(name)) for name in list(parts) if n_trees})
    return replace(trees, fields=trees.fields | _category_sets(trees))


def _check_block(block: dict[str, memoryview], number: int) -> None:
    if "leaf_parent" in block:
        raise ModelError(
            "LightGBM 2.0.6 or older wrote this, and later releases changed what its trees mean; train the model again"
        )
    refuse_unknown(block, _TREE_FIELDS, f"tree {number}")
    if bytes(block["Tree"]).strip() != b"%d" % number:
        raise ModelError(f"the model is damaged: tree {number} is out of order")


def _numbers(name: str, texts: list[memoryview | bytes], parser: ListParser) -> Ragged:
    if not any(texts):
        return Ragged.empty(len(texts), np.int8)
    are_integers = name in INTEGER_FIELDS
    numbers = parser.parse_lines(b"\n".join(texts), "i" if are_integers else "d")
    if numbers is None:  # LightGBM also writes what JSON has no form for: inf, nan, and blanks between linear leaves
        dtype = np.int64 if are_integers else np.float64
        return Ragged.of([str(text, "utf-8").split() for text in texts], dtype)
    return numbers


def _category_sets(trees: TreeLists) -> dict[str, Ragged]:
    """The fields `codes` and `set_sizes`. The text has each tree's bit sets back to back, and where each starts."""
    all_words, all_starts = trees["cat_threshold"], trees["cat_boundaries"]
    codes, set_sizes = [np.empty(0, np.int64)] * len(trees), [np.empty(0, np.int64)] * len(trees)
    for tree in np.flatnonzero(all_words.lengths + all_starts.lengths).tolist():
        words = all_words[tree].astype(np.int64)
        word_starts = all_starts[tree].astype(np.int64)
        spans_words = word_starts[0] == 0 and word_starts[-1] == len(words) and np.all(np.diff(word_starts) >= 0)
        fits_a_word = (words >= 0) & (words < 2**BITSET_WORD_BITS)
        require(spans_words and np.all(fits_a_word), f"a category set of tree {tree} is out of range")

        set_bits = bitset_members(words)
        bit_starts = BITSET_WORD_BITS * word_starts
        set_sizes[tree] = np.diff(np.searchsorted(set_bits, bit_starts))
        codes[tree] = set_bits - np.repeat(bit_starts[:-1], set_sizes[tree])
    return {"codes": Ragged.of(codes, np.int64), "set_sizes": Ragged.of(set_sizes, np.int64)}
