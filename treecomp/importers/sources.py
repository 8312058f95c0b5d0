"""Tells what a source is, by its class or its content, and hands it to the right importer."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from treecomp.errors import InputError, ModelError
from treecomp.importers import lightgbm, lightgbm_files, ubjson, xgboost
from treecomp.ir import Features, Forest
from treecomp.ir.limits import Limit

Source = object  # a path, a file's bytes, a parsed JSON model, a live model or a Forest

_READABLE = "XGBoost JSON or UBJSON, or LightGBM text or JSON"
_LIVE_IMPORTERS = {"xgboost": xgboost.from_live, "lightgbm": lightgbm.from_live}
_PICKLE = rb"\x80|c[\w.]+\n[\w.]+\n|\([dl]p0"
_OTHER_FORMATS = {
    _PICKLE: "this is a pickle, which can run code; if you trust it, load it yourself and pass the model",
    rb"binf": "this is XGBoost's legacy binary format; load it in XGBoost 2.1 or older and save it as .json or .ubj",
    rb"\x1f\x8b|PK|BZh|\xfd7zXZ": "this file is compressed; unpack it first",
    rb"version https://git-lfs": "this is a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"\xff\xfe|\xfe\xff": "this file is UTF-16; save it as UTF-8",
}


def load(source: Source, *, missing: float | None = None) -> Forest:
    """Read a model into a `Forest`.

    `source` is a model file's path or bytes, the dict from LightGBM's `dump_model()`, a live model, or a `Forest`.
    `missing` is a value that stands in for NaN in the rows; it replaces any that the model stores.
    """
    if missing is not None and not isinstance(missing, int | float | np.integer | np.floating):
        raise InputError(f"missing= takes a number, not {missing!r}")
    if isinstance(source, Forest):
        forest, stored = source, None
    elif isinstance(source, str | os.PathLike):
        with _blamed_on(os.fspath(source)[:300]):
            forest, stored = _from_bytes(_read(Path(source)))
    else:
        with _blamed_on(type(source).__name__):
            forest, stored = _from_object(source)
    missing = stored if missing is None else missing
    return forest if missing is None or np.isnan(missing) else _with_missing(forest, float(missing))


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    """Name the source in errors. Importers index documents plainly, and whatever has the wrong shape ends here."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None
    except KeyError as error:
        raise ModelError(f"{name}: the model is damaged: the field {error} is absent") from error
    except RecursionError:
        raise ModelError(f"{name}: the JSON is nested too deeply; save a deep LightGBM model as text") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise ModelError(f"{name}: the model is damaged or cut off: {error}") from error


def _read(path: Path) -> bytes:
    try:
        Limit.FILE_BYTES.check(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"the file cannot be read: {error.strerror}") from None


def _from_object(source: object) -> tuple[Forest, float | None]:
    if isinstance(source, bytes | bytearray):
        return _from_bytes(bytes(source))
    if isinstance(source, dict):
        return _from_document(source)
    for kind in type(source).__mro__:
        if importer := _LIVE_IMPORTERS.get(kind.__module__.partition(".")[0]):
            return importer(source)
    raise ModelError("this is not a model that treecomp reads; pass an XGBoost or LightGBM model, or its file's path")


def _from_bytes(content: bytes) -> tuple[Forest, float | None]:
    if content[:2] in ubjson.OPENINGS:
        return _from_document(ubjson.parse(content))
    for opening, refusal in _OTHER_FORMATS.items():
        if re.match(opening, content):
            raise ModelError(refusal)
    start = content[:4096].removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"{"):
        return _from_document(json.loads(content.decode("utf-8-sig")))
    if start.split()[:1] == [b"tree"]:
        return lightgbm.to_forest(lightgbm_files.from_text(content.decode("utf-8-sig"))), None
    raise ModelError(f"the file is {'not ' + _READABLE if start else 'empty'}; write it with the library's save_model")


def _from_document(document: dict[str, Any]) -> tuple[Forest, float | None]:
    if "learner" in document:
        return xgboost.from_document(document)
    if "tree_info" in document:
        return lightgbm.to_forest(lightgbm_files.from_dump(document)), None
    raise ModelError(f"this document is not {_READABLE}; write it with the library's save_model")


def _with_missing(forest: Forest, missing: float) -> Forest:
    with np.errstate(over="ignore"):
        value = np.full(len(forest.features), forest.rules.precision(missing), np.float64)
    if np.any(forest.features.missing_from < forest.features.missing_to):
        raise InputError("this model already reads zeros as missing, so it takes no missing=; put NaN in the rows")
    return replace(forest, features=Features(forest.features.column, value, value))
