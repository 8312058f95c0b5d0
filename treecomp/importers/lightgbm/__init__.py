"""LightGBM 2.0.7 to 4.x.

Its text and its `dump_model()` JSON are both read into a `Model`, and `forest.py` makes that an `Ensemble`.
"""

from treecomp.importers.lightgbm.dump import from_dump
from treecomp.importers.lightgbm.forest import to_forest
from treecomp.importers.lightgbm.live import from_live
from treecomp.importers.lightgbm.text import parse_text

__all__ = ["from_dump", "from_live", "parse_text", "to_forest"]
