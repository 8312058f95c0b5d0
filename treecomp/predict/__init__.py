"""Runs compiled code on users' rows.

`model` has `compile` and the methods that users call. A call first tries `shortcut`, which is generated code and takes
only plain arrays and lists. Whatever that declines goes through `treecomp.rows` and then `launcher`.
"""

from treecomp.predict.model import CompiledModel, compile

__all__ = ["CompiledModel", "compile"]
