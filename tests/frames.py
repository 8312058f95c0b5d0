"""A pandas frame as the other libraries hold it."""

import polars as pl
import pyarrow as pa


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def as_polars(frame):
    return pl.from_arrow(as_arrow(frame))
