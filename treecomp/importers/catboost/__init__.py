"""CatBoost 1.1 and later.

Its `.cbm` files and its JSON export are both read into a `Model`, and `forest.py` makes that an `Ensemble`.
"""

from treecomp.importers.catboost.cbm import from_cbm, is_cbm
from treecomp.importers.catboost.json_export import LONG_LISTS, from_json
from treecomp.importers.catboost.live import from_live

__all__ = ["LONG_LISTS", "from_cbm", "from_json", "from_live", "is_cbm"]
