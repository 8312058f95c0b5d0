"""The numba code that trains trees. It allocates nothing: callers own every array, scratch included."""
