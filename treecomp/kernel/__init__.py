"""The code IR: small, typed and structured. It knows nothing of trees, and it has no optimiser."""
