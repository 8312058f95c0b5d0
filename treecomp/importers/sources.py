"""Opens a source, be it a path, text, bytes, an open file or a live model, and hands it to the right importer."""

import importlib
import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers import formats
from treecomp.importers.estimators import (
    LIBRARIES,
    NOT_FITTED,
    library_of,
    refuse_overrides,
    with_importances_of,
    with_methods_of,
)
from treecomp.importers.options import CategoryLabels, with_categories, with_missing
from treecomp.ir import Ensemble, Forest
from treecomp.ir.limits import Limit

Source = object  # a path, a file's text or bytes, an open file, a parsed JSON model, a live model or a Forest

_MODEL_TEXT = r'\ufeff?\s*(\{\s*"|tree[ \t]*[\r\n])'  # how JSON and LightGBM's text open, and no path does
_WRAPPING_MODULES = tuple(
    f"sklearn.{name}"
    for name in (
        *("pipeline", "frozen", "model_selection", "calibration", "compose", "multiclass", "multioutput"),
        *("ensemble._voting", "ensemble._stacking"),
    )
)
_GZIP_MARK = b"\x1f\x8b"
_CHUNK_BYTES = 2**24
_LONGEST_NAME = 300  # in a message; what was taken for a path may be any text


def load(source: Source, *, missing: float | None = None, categories: CategoryLabels | None = None) -> Forest:
    """Read a model into a `Forest`.

    `source` is a model file, as a path, text, bytes or an open binary file, which may be a `.gz` or `.tar.gz`; or the
    path of an MLflow model folder; or a parsed JSON model, a live model, or a `Forest`. `missing` is a value that
    stands in for NaN in the rows. `categories` gives categorical columns' labels in training order, as a dict by column
    name or number, or as a list in column order. Both replace what the model stores.
    """
    if isinstance(source, Forest):
        forest = source
    elif isinstance(source, str) and re.match(_MODEL_TEXT, source):
        with _blamed_on("the model's text"):
            forest = formats.from_bytes(_unpacked(source.encode()))
    elif isinstance(source, str | os.PathLike):
        with _blamed_on(os.fspath(source)[:_LONGEST_NAME]):
            forest = formats.from_bytes(model_bytes(Path(source)))
    else:
        with _blamed_on(type(source).__name__):
            forest = _from_object(source)
    forest = with_missing(forest, missing)
    return with_categories(forest, categories)


def model_bytes(path: Path) -> bytes:
    """The content of the model file at a path, or of the one in the archive or MLflow folder there."""
    try:
        if path.is_dir():
            from treecomp.importers import archives  # on demand, since tarfile is slow to import

            path = archives.path_in_folder(path)
        size = Limit.FILE_BYTES.check(path.stat().st_size)
        with path.open("rb") as stream:
            return _unpacked(_read(stream, size))
    except OSError as error:
        raise ModelError(f"the file cannot be read: {error.strerror}") from None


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
        raise ModelError(
            f"{name}: the JSON is nested too deeply; save a deep model in its library's own format"
        ) from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError, ZeroDivisionError, struct.error) as error:
        raise ModelError(f"{name}: the model is damaged or cut off: {error}") from error


def _read(stream: IO[bytes], size: int = 0) -> bytes:
    """In chunks, since a pipe does not tell its size. A file that does is one chunk, which need not be copied again."""
    chunks = []
    n_bytes = 0
    try:
        if isinstance(stream.read(0), str):
            raise ModelError('the file is open as text; open it with "rb"')
        while chunk := stream.read(max(size - n_bytes, _CHUNK_BYTES)):
            n_bytes = Limit.FILE_BYTES.check(n_bytes + len(chunk))
            chunks.append(chunk)
    except (EOFError, OSError, ValueError, zlib.error) as error:  # a stream may be closed, or may itself decompress
        raise ModelError(f"the file cannot be read: {error}") from None
    return b"".join(chunks)


def _unpacked(content: bytes) -> bytes:
    Limit.FILE_BYTES.check(len(content))
    # XGBoost's binary format opens with a float, whose bytes may happen to be gzip's mark.
    if content.startswith(_GZIP_MARK) and formats.format_of(content) is None:
        from treecomp.importers import archives

        return archives.from_gzip(content)
    return content


def _from_object(source: Any) -> Forest:
    if isinstance(source, bytes | bytearray):
        return formats.from_bytes(_unpacked(bytes(source)))
    if isinstance(source, dict):
        return formats.from_document(source)
    # A temporary file gets `read` from the file that it wraps. LightGBM's CVBooster claims every attribute that way.
    if hasattr(source, "read") and hasattr(type(source), "close"):
        return formats.from_bytes(_unpacked(_read(source)))
    if type(source).__name__ == "ModelProto" and hasattr(source, "SerializeToString"):
        return formats.from_onnx(source.SerializeToString())
    return _from_live(source)


def _from_live(source: Any) -> Forest:
    """Classes are told by their attributes, so that no library is imported to find that a model is not its."""
    refuse_overrides(source)
    if isinstance(compiled := getattr(source, "forest", None), Forest):
        return compiled
    if any(kind.__module__.startswith(_WRAPPING_MODULES) for kind in type(source).__mro__):
        from treecomp.importers.sklearn import wrappers  # on demand, since it loads much of scikit-learn

        if wrappers.is_wrapper(source):
            return wrappers.from_wrapper(source, load)
    if hasattr(type(source), "forest_"):  # one of treecomp's estimators
        if not hasattr(source, "forest_"):
            raise ModelError(NOT_FITTED)
        return with_importances_of(source, source.forest_)
    for kind in type(source).__mro__:
        if (library := library_of(kind)) in LIBRARIES:
            # Imported on demand, since the importer for scikit-learn loads scikit-learn.
            importer = importlib.import_module(f"treecomp.importers.{library}")
            ensemble: Ensemble = importer.from_live(source)
            return with_methods_of(source, with_importances_of(source, ensemble))
    raise ModelError("this is not a model that treecomp reads; pass a trained model of trees, or its file's path")
