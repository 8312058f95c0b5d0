"""Files for other programs."""

from treecomp.exporters.files import export

__all__ = ["export"]
