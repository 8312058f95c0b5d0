"""What treecomp raises. Every message says where, what, and the way out."""


class TreecompError(Exception):
    """The base of all of treecomp's errors."""


class ModelError(TreecompError):
    """The model is damaged, too large or of a kind that treecomp cannot reproduce."""


class InputError(TreecompError, ValueError):
    """The rows, or an option, do not fit the model."""


class BuildError(TreecompError):
    """Code could not be built or written."""
