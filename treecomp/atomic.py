"""Writing a file so that no one ever sees half of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treecomp.errors import BuildError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a draft beside `path`, which takes its place once the block ends well. Otherwise `path` stays as it was."""
    destination = Path(path).resolve()
    draft = destination.with_name(f".treecomp-{uuid.uuid4().hex}")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe, which must not be replaced
            yield Path(path)
            return
        yield draft
        if destination.exists():
            shutil.copymode(destination, draft)
        draft.replace(destination)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BuildError(f"{os.fspath(path)}: the file cannot be written: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
