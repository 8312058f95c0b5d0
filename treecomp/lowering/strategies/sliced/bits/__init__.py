r"""Bit-slicing: each row of a block has one bit of a mask, so one instruction takes 512 rows through a split.

1. The block's values are turned into bins.
2. `masks` makes, for each distinct test, the mask of the rows that go right.
3. `router` combines a tree's masks into the bits of each row's leaf index, as `routing` plans.
4. The leaves are looked up by those indices, and added.

An example, with one tree and a block of four rows. Each line of 0s and 1s is one mask.

              A: x0 > 5                                         row  0   1   2   3
             /         \                        x0                   1   3   6   9
       B: x0 > 2     C: x1 > 4                  x1                   7   1   1   7
        /     \       /     \
      10      20     30     40              1.  bin of x0            0   1   2   2      its edges are 2 and 5
                                                bin of x1            1   0   0   1      its edge is 4

                                            2.  A: bin of x0 >= 2    0   0   1   1
                                                B: bin of x0 >= 1    0   1   1   1
                                                C: bin of x1 >= 1    1   0   0   1

    The root gives the first bit, and       3.  bit 0 = A            0   0   1   1
    that picks among the masks below.           bit 1 = C if bit 0
                                                        else B       0   1   0   1
    Transposing bits gives a byte a row.        leaf index           0   2   1   3

    The root is the lowest bit, so the      4.  leaf                10  20  30  40
    leaf table is [10, 30, 20, 40].

This is the complete form of routing. `routing` takes the same tree through the ordered form, which suits deep trees.
"""
