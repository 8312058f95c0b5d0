r"""Byte-slicing: each row of a block has one byte of a vector, as in V-QuickScorer (Lucchese et al.).

It makes no masks, and compares the bins themselves at each split, so a few rows pay only for what they use.

A row's byte is always the index of the leftmost leaf that it may still reach. Going left keeps that leaf. So each split
is one *step*, which moves the rows that have reached it, and that go right, to the leftmost leaf of its right side:

    if state == from and bin > edge:
        state = to

With the tree and the four rows of the example in `bits`, whose leaves have the indices 0, 2, 1 and 3:

              A: x0 > 5                                         row  0   1   2   3
             /         \                        bin of x0            0   1   2   2
       B: x0 > 2     C: x1 > 4                  bin of x1            1   0   0   1
        /     \       /     \
       0       2     1       3          split  edge  from  to
                                          A     1     0    1  state  0   0   1   1
                                          B     0     0    2  state  0   2   1   1
                                          C     0     1    3  state  0   2   1   3

A symmetric tree needs only a step for each level, which sets one bit whatever the state.

`steps` plans the steps, and `router` emits the loops over them.
"""
