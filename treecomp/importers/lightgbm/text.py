"""Reads the text that LightGBM's `save_model` writes.

It has a header and then a block for each tree, all in lines of `key=value`. A trailer follows, with the importances,
the training parameters and the labels of pandas categories.
"""

import codecs
import json
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers.fields import BITSET_WORD_BITS, bitset_members, refuse_unknown
from treecomp.importers.lightgbm.model import FLOAT_FIELDS, INTEGER_FIELDS, FeatureInfo, Model, Tree
from treecomp.importers.lightgbm.releases import UNVERSIONED
from treecomp.importers.number_lists import ListParser
from treecomp.ir import Array
from treecomp.ir.arrays import require

_UNUSED_FIELDS = {"Tree", "num_cat", "leaf_weight", "internal_weight", "shrinkage"}
_ENDS_OF_TREES = (b"\nend of trees", b"\nfeature importances:")  # before 2.2, the importances come straight after
_TO_JSON = bytes.maketrans(b" ,[", b",??")  # a comma or a bracket in the text is damage
_START_OF_TREE = b"\nTree="


def parse_text(content: bytes) -> Model:
    content = content.replace(b"\r", b"\n")
    body_size, trailer = _body_size_and_trailer(content)
    starts = _block_starts(content, body_size)
    blocks = (_key_values(content[start:stop]) for start, stop in pairwise([*starts, body_size]))
    header = {key: value.decode() for key, value in next(blocks).items()}
    if "tree_sizes" in header:
        require(len(header["tree_sizes"].split()) == len(starts) - 1, "its counts of trees disagree")
    parser = ListParser()
    trees = [_tree(block, number, parser) for number, block in enumerate(blocks)]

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


def _key_values(block: bytes) -> dict[str, bytes]:
    lines = [line.partition(b"=") for line in block.split(b"\n") if line.strip()]
    fields = {key.strip().decode(): value.strip(b" \t") for key, _, value in lines}
    require(len(fields) == len(lines), "a field is given twice")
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


def _tree(block: dict[str, bytes], number: int, parser: ListParser) -> Tree:
    if "leaf_parent" in block:
        raise ModelError(
            "LightGBM 2.0.6 or older wrote this, and later releases changed what its trees mean; train the model again"
        )
    refuse_unknown(block, INTEGER_FIELDS | FLOAT_FIELDS | _UNUSED_FIELDS, f"tree {number}")
    require(block["Tree"] == b"%d" % number, f"tree {number} is out of order")
    tree = {name: _numbers(name, text, parser) for name, text in block.items() if name not in _UNUSED_FIELDS}
    tree["codes"], tree["code_starts"] = _category_sets(tree, number)
    return tree


def _numbers(name: str, text: bytes, parser: ListParser) -> Array:
    are_integers = name in INTEGER_FIELDS
    numbers = parser.parse(b"[%b]" % text.translate(_TO_JSON), "i" if are_integers else "d")
    if numbers is None:  # LightGBM also writes what JSON has no form for: inf, nan, and blanks between linear leaves
        return np.array(text.decode().split(), np.int64 if are_integers else np.float64)
    return numbers


def _category_sets(tree: Tree, number: int) -> tuple[Array, Array]:
    """The codes of every set, and where each set starts among them. The text has bit sets, back to back."""
    if "cat_threshold" not in tree and "cat_boundaries" not in tree:
        return np.empty(0, np.int64), np.zeros(1, np.int64)
    words = tree["cat_threshold"].astype(np.int64)
    word_starts = tree["cat_boundaries"].astype(np.int64)
    spans_words = word_starts[0] == 0 and word_starts[-1] == len(words) and np.all(np.diff(word_starts) >= 0)
    fits_a_word = (words >= 0) & (words < 2**BITSET_WORD_BITS)
    require(spans_words and np.all(fits_a_word), f"a category set of tree {number} is out of range")

    set_bits = bitset_members(words)
    bit_starts = BITSET_WORD_BITS * word_starts
    code_starts = np.searchsorted(set_bits, bit_starts)
    start_of_bitset = np.repeat(bit_starts[:-1], np.diff(code_starts))
    return set_bits - start_of_bitset, code_starts
