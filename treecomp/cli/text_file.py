"""DuckDB's strict reader takes UTF-8 with one kind of line end and no lines of spaces. Other text is copied as that."""

import codecs
import re
from pathlib import Path

_CHUNK = 2**18  # which stays in the cache while it is searched


def plain_text(path: Path, encoding: str, folder: Path) -> Path:
    """The file itself, or a copy in `folder` with the same cells on the same lines."""
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if is_utf8 and _is_plain(path):
        return path
    errors, in_quotes = "surrogateescape" if is_utf8 else "strict", False  # DuckDB names a line that is not UTF-8
    with (
        path.open(encoding=encoding, errors=errors, newline="") as text,
        (folder / "text").open("w", encoding="utf-8", errors=errors, newline="") as copy,
    ):
        for line in text:
            in_quotes ^= line.count('"') % 2 == 1
            copy.write(line if in_quotes else line.rstrip("\r\n") * bool(line.strip()) + "\n")
    return folder / "text"


def _is_plain(path: Path) -> bool:
    has_crlf = set()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK) + file.readline(_CHUNK):
            has_crlf.add(b"\r" in chunk)
            if b"\r" in chunk and not chunk.count(b"\r") == chunk.count(b"\r\n") == chunk.count(b"\n"):
                return False
            if (b" " in chunk or b"\t" in chunk) and re.search(rb"\n[ \t]+\r?(\n|$)", b"\n" + chunk):
                return False
    return len(has_crlf) < 2
