"""Tells a model file's format by its content, and hands it to the right importer."""

import codecs
import importlib
import re
from enum import Enum, auto

from treecomp.errors import ModelError
from treecomp.importers import catboost, lightgbm, xgboost
from treecomp.importers.fields import Json
from treecomp.importers.number_lists import parse_json
from treecomp.ir import Forest, file

_READABLE = "XGBoost JSON, UBJSON or binary, LightGBM text or JSON, CatBoost .cbm or JSON, ONNX, or .treecomp"
_PICKLE = rb"\x80|c[\w.]+\n[\w.]+\n|\([dl]p0"
_OTHER_FORMATS = {
    _PICKLE: "this is a pickle, which can run code; if you trust it, load it yourself and pass the model",
    rb"\x1f\x8b|PK|BZh|\xfd7zXZ": "this file is compressed; unpack it first",
    rb"version https://git-lfs": "this is a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"\xff\xfe|\xfe\xff": "this file is UTF-16; save it as UTF-8",
}
# ONNX has no mark. Its protobuf opens with the version field, and then the tag of another field of ModelProto.
_ONNX_OPENING = rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]"
_OPENING_BYTES = 4096  # within which a text must begin, after any blank lines
_MODEL_KEYS = rb'"(learner|tree_info|features_info)"'


class Format(Enum):
    TREECOMP = auto()
    XGBOOST_BINARY = auto()
    UBJSON = auto()
    CBM = auto()
    ONNX = auto()
    JSON = auto()
    LIGHTGBM_TEXT = auto()


def format_of(content: bytes) -> Format | None:
    if content.startswith(file.MAGIC):
        return Format.TREECOMP
    if xgboost.is_binary(content):  # early, since it opens with a float that can look like any short mark
        return Format.XGBOOST_BINARY
    if xgboost.is_ubjson(content):
        return Format.UBJSON
    if catboost.is_cbm(content):
        return Format.CBM
    if re.match(_ONNX_OPENING, content):
        return Format.ONNX
    start = _start_of_text(content)
    if start.startswith(b"{"):
        return Format.JSON
    first_word = start.split()[:1]
    if first_word == [b"tree"]:
        return Format.LIGHTGBM_TEXT
    return None


def looks_like_model(content: bytes) -> bool:
    """Whether a file is a model, sound or damaged, as against the settings and notes that are packed beside one."""
    found = format_of(content)
    if found is Format.JSON:
        return re.search(_MODEL_KEYS, content) is not None
    return found is not None


def known_refusal(content: bytes) -> str | None:
    """What to tell of a file that may well hold a model, in a form that is not read."""
    for opening, refusal in _OTHER_FORMATS.items():
        if re.match(opening, content):
            return refusal
    return None


def from_bytes(content: bytes) -> Forest:
    match format_of(content):
        case Format.TREECOMP:
            return file.from_bytes(content)
        case Format.XGBOOST_BINARY:
            return xgboost.from_binary(content)
        case Format.UBJSON:
            return from_document(xgboost.parse_ubjson(content))
        case Format.CBM:
            return catboost.from_cbm(content)
        case Format.ONNX:
            return from_onnx(content)
        case Format.JSON:
            document = parse_json(content, xgboost.LONG_LISTS | catboost.LONG_LISTS)
            del content  # before the forest takes as much memory again
            return from_document(document)
        case Format.LIGHTGBM_TEXT:
            model = lightgbm.parse_text(content)
            del content
            return lightgbm.to_forest(model)
    if refusal := known_refusal(content):
        raise ModelError(refusal)
    fault = f"not {_READABLE}" if _start_of_text(content) else "empty"
    raise ModelError(f"the file is {fault}; write it with the library's save_model")


def from_document(document: Json) -> Forest:
    is_xgboost_snapshot = "Model" in document and "Config" in document
    if "learner" in document or is_xgboost_snapshot:
        return xgboost.from_document(document)
    if "tree_info" in document:
        return lightgbm.from_dump(document)
    if "features_info" in document:
        return catboost.from_json(document)
    raise ModelError(f"this document is not {_READABLE}; write it with the library's save_model")


def from_onnx(content: bytes) -> Forest:
    """The importer is imported on demand, since it needs a package that is an extra."""
    try:
        importlib.import_module("onnx")
    except ImportError:
        raise ModelError("reading ONNX needs the package onnx; install it with `pip install treecomp[onnx]`") from None
    from treecomp.importers import onnx

    return onnx.from_bytes(content)


def _start_of_text(content: bytes) -> bytes:
    return content[:_OPENING_BYTES].removeprefix(codecs.BOM_UTF8).lstrip()
