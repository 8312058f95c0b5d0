"""XGBoost 0.4 to 3.4.

JSON, UBJSON, the binary format and a live booster all become the document that XGBoost's JSON holds, and `forest.py`
reads that. Rules that changed follow the release that wrote the model; `releases.py` lists them.
"""

from treecomp.importers.xgboost.binary import from_binary, is_binary
from treecomp.importers.xgboost.forest import from_document
from treecomp.importers.xgboost.live import from_live
from treecomp.importers.xgboost.trees import LONG_LISTS
from treecomp.importers.xgboost.ubjson import is_ubjson, parse_ubjson

__all__ = ["LONG_LISTS", "from_binary", "from_document", "from_live", "is_binary", "is_ubjson", "parse_ubjson"]
