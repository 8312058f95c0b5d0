"""Reads a CSV file with DuckDB, which is allowed one guess: the separator, from the header alone.

Every cell comes as text and is cast by us, since DuckDB's other guesses can drop or change rows. Columns are known to
it only as c0, c1 and so on, and the path as an argument, so none of the user's text becomes SQL.
"""

import csv
import glob
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from treecomp.cli.dialect import Dialect
from treecomp.errors import InputError

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")  # in any case
_BUFFER_BYTES, _LONGEST_HEADER = 2**23, 2**24
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
_NO_GUESSES: dict[str, Any] = {
    **{"auto_detect": False, "header": False, "strict_mode": True, "compression": "none", "hive_partitioning": False},
    **{"quotechar": '"', "escapechar": '"', "comment": ""},
}
_SNIFF = """SELECT Delimiter FROM sniff_csv(?, header=true, skip=0, quote='"', escape='"', comment='')"""
_ENCODING_HINT = "name its encoding, as with --encoding utf-16 or --encoding cp1252"


def batch_rows(n_columns: int) -> int:
    """About a million values."""
    return max(2048, 2**20 // n_columns)


class CsvFile:
    def __init__(self, path: Path, label: str, dialect: Dialect, folder: Path) -> None:
        """`path` holds UTF-8, and `folder` is for scratch files."""
        self._path, self.label, self._dialect, self.n_blank = path, label, dialect, 0
        self._connection = duckdb.connect(config=_SETTINGS)
        self._connection.execute("SET enable_progress_bar = false")
        self._connection.execute("SET streaming_buffer_size = '4MB'")  # so that it reads on while a batch is scored
        self.header_line, first = self._first_record()
        self._separator = dialect.separator or self._guessed_separator(first, folder)
        if len(self._separator) != 1 or self._separator in '"\r\n':
            raise InputError(f"--separator takes one character, not {self._separator!r}")
        csv.field_size_limit(_LONGEST_HEADER)
        cells = next(csv.reader([first], delimiter=self._separator, skipinitialspace=self._separator != " "))
        self.is_padded = f" {self._separator}" in first or f"{self._separator} " in first
        self.names = cells if dialect.has_header else [str(number) for number in range(len(cells))]
        self.names_hint = (
            f"; line {self.header_line} reads {first.rstrip()[:80]!r}. If that is a title, skip to the header with "
            f"--skip {self.header_line}; otherwise see --separator and --no-header"
        )

    def _first_record(self) -> tuple[int, str]:
        record, start = "", 0
        with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_HEADER), ""), 1):
                if number > self._dialect.skip and (record or line.strip()):
                    record, start = record + line, start or number
                    if record.count('"') % 2 == 0 or len(record) >= _LONGEST_HEADER:
                        break
        if "\ufffd" in record or "\0" in record:
            raise InputError(f"{self.label}: line {start} is not UTF-8 text; {_ENCODING_HINT}")
        if not record or record.count('"') % 2:
            raise InputError(
                f"{self.label}: "
                + (
                    f"line {start} opens a quote that never closes; if it is a title, pass --skip {start}"
                    if record
                    else "it is empty"
                )
            )
        return start, record

    def _guessed_separator(self, header: str, folder: Path) -> str:
        (sample := folder / "header.csv").write_text(header.rstrip("\r\n") + "\n", "utf-8", newline="")
        try:
            return str(self._connection.execute(_SNIFF, [glob.escape(str(sample))]).fetchall()[0][0])
        except duckdb.Error:
            raise InputError(
                f"{self.label}: the separator in line {self.header_line} is unclear; pass --separator"
            ) from None

    def batches(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[list[Any]]:
        """Arrow arrays: these columns as floats, with a null for a cell that is no number, and then those as text."""
        for batch in self._cells(numbers, texts):
            is_blank = batch.column(batch.num_columns - 1)
            self.n_blank += is_blank.true_count
            yield (batch.filter(pc.invert(is_blank)) if is_blank.true_count else batch).columns[:-1]

    def _cells(self, numbers: Sequence[int], texts: Sequence[int]) -> Iterator[Any]:
        """Looking for words such as NA takes half as long again, so it starts only once a plain cast has failed."""
        n_done = 0
        with suppress(duckdb.Error, OSError):  # any other fault will come up again
            for batch in self._read([f"{self._text(j)}::DOUBLE" for j in numbers], texts):
                gapless = [own.fill_null(math.nan) if own.null_count else own for own in batch.columns[: len(numbers)]]
                yield pa.record_batch([*gapless, *batch.columns[len(numbers) :]], batch.schema.names)
                n_done += len(batch)
            return
        try:
            for batch in self._read(list(map(self._as_number, numbers)), texts):
                if len(batch) > n_done:
                    yield batch.slice(n_done)
                n_done = max(0, n_done - len(batch))
        except (duckdb.Error, OSError) as error:
            raise self._explained(str(error)) from None

    def _read(self, numbers: list[str], texts: Sequence[int]) -> Any:
        """Batches of those expressions, those columns, and whether the row is blank."""
        columns = {f"c{j}": "VARCHAR" for j in range(len(self.names))}
        is_blank = f"CASE WHEN trim(c0) <> '' THEN false ELSE trim(concat({', '.join(columns)})) = '' END"
        wanted = [*numbers, *(f"c{j}" for j in texts), is_blank]
        layout: dict[str, Any] = {
            "delimiter": self._separator,
            "buffer_size": _BUFFER_BYTES,
            "skiprows": self.header_line - (not self._dialect.has_header),
            "columns": columns,
        }
        cells = self._connection.read_csv(glob.escape(str(self._path)), **layout, **_NO_GUESSES)
        return cells.project(", ".join(wanted)).to_arrow_reader(batch_rows(len(wanted)))

    def _text(self, column: int) -> str:
        return f"replace(replace(c{column}, '.', '!'), ',', '.')" if self._dialect.decimal_comma else f"c{column}"

    def _as_number(self, column: int) -> str:
        cell, text = f"c{column}", self._text(column)
        # Each part stands once: DuckDB would work a repeated one out for every row, not just for those that need it.
        word = f"list_position({[*MISSING_WORDS, 'true', 'false']}, lower(trim({cell})))"
        spelled = f"({['nan'] * len(MISSING_WORDS) + ['1', '0']}::DOUBLE[])[{word}]"
        return f"coalesce(try_cast({text} AS DOUBLE), CASE WHEN {cell} IS NULL THEN 'nan'::DOUBLE ELSE {spelled} END)"

    def _explained(self, message: str) -> InputError:
        line = re.search(r"Line: (\d+)", message)
        where = f"{self.label}: line {line[1]}" if line else self.label
        if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            cells = "more cells than" if int(counts[2]) > int(counts[1]) else f"{counts[2]} of"
            way_out = "mend that line, or see --skip for a title and --separator"
            return InputError(f"{where} has {cells} the {counts[1]} that line {self.header_line} has; {way_out}")
        if "Invalid unicode" in message:
            return InputError(f"{where} is not UTF-8 text; {_ENCODING_HINT}")
        reasons = [own for own in message.split("\n\n")[0].splitlines() if not re.search("Line: ", own)]
        return InputError(f"{where} cannot be read as CSV: {' '.join(reasons)[:300]}")

    def not_a_number(self, row: int, column: int, way_out: str) -> InputError:
        """Batches do not know their lines, so the file is read again up to that row."""
        with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.reader(islice(file, self.header_line - 1, None), delimiter=self._separator)
            cells = next(
                islice((own for own in reader if "".join(own).strip(" ")), row + self._dialect.has_header, None)
            )
        value, line = cells[column], self.header_line - 1 + reader.line_num
        if self._dialect.decimal_comma and "." in value:
            way_out = "with --decimal-comma a number has no point; remove any thousands separators"
        elif re.fullmatch(r"\s*[-+]?[\d.]*,\d+(e[-+]?\d+)?\s*", value, re.IGNORECASE):
            way_out = "if that is a decimal comma, pass --decimal-comma, and otherwise remove the thousands separators"
        elif not row:
            way_out += f"; if that line is the header, pass --skip {line - 1}"
        cell = f"{value[:80]!r} for {self.names[column].strip()!r}"
        return InputError(f"{self.label}: line {line} has {cell}, which is not a number; {way_out}")
