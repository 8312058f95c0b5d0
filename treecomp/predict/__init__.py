"""Runs compiled code on users' rows."""

from treecomp.predict.model import CompiledModel, compile

__all__ = ["CompiledModel", "compile"]
