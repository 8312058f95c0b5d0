"""The `treecomp` command."""

from treecomp.cli.commands import main

__all__ = ["main"]
