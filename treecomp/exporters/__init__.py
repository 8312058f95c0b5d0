"""Files for other programs."""

from treecomp.exporters.files import export
from treecomp.exporters.program import Report

__all__ = ["Report", "export"]
