"""What a user may have to say about a CSV file, because the file itself cannot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    separator: str | None = None  # None leaves it to DuckDB, which looks at the header
    skip: int = 0
    has_header: bool = True
    decimal_comma: bool = False
    encoding: str = "utf-8"
