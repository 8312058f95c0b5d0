"""Reads models into a `Forest`. Every library's quirks end here, and reading a file needs no library."""

from treecomp.importers.options import CategoryLabels
from treecomp.importers.sources import Source, load

__all__ = ["CategoryLabels", "Source", "load"]
