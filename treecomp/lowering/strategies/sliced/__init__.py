"""Slicing takes a block of rows through each split at once. A row has one bit of a vector, or one byte.

1. `columns` turns the block into bins: `tile` transposes it, and `search` finds each value's bin in its `segments`.
2. A router gives each row its index in each tree's leaf table, as `tables` numbers them. `bits` has the least to do for
   each row, and `bytes` the least for each block, so it serves smaller ones.
3. `adder` looks the leaves up by those indices and adds them, in tree order, with `sums` or `linear`.

`crowns` cuts the last levels off large trees. The router then takes only what is left, and `twigs` walks the rest.

Nothing branches on the rows. The model is data, so the code is small and builds equally fast for any model.
"""
