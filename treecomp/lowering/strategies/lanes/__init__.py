r"""Trees in lanes: each tree has one byte of a vector, so a row meets a split of 64 trees in a few instructions.

As in QuickScorer (Lucchese et al.), there is no walk. Every split is tested, a split that sends the row right rules out
the leaves on its left, and the row's leaf is the leftmost that remains. QuickScorer keeps a bitmask of the leaves that
remain. Here the splits are tested from left to right, so the number of the leftmost is enough, and fits in a byte.

Number a tree's leaves from the left. For each b from 1 up, one split has a right side that starts at leaf b, and that
split is step b. If its left side starts at leaf a, a row that goes right rules out leaves a to b - 1:

    if bins[byte] > edge and leaf >= a:
        leaf = b

`byte` picks the bin of the split's feature, and `edge` is the threshold's number among that feature's edges, from 0.
The code counts steps from 0 too, so its step is b - 1.

An example, with one tree, and so one lane. The kernel takes one row at a time; four are shown side by side.

              A: x0 > 5                             row 0   row 1   row 2   row 3
             /         \               x0             1       3       6       9
       B: x0 > 2     C: x1 > 4         x1             7       1       1       7
        /     \       /     \          bin of x0      0       1       2       2       its edges are 2 and 5
       0       1     2       3         bin of x1      1       0       0       1       its edge is 4

    step b  split  edge  a             leaf           0       0       0       0
       1      B     0    0             bin > edge     no      yes     yes     yes
                                       leaf           0       1       1       1
       2      A     1    0             bin > edge     no      no      yes     yes
                                       leaf           0       1       2       2
       3      C     0    2             bin > edge     yes     no      no      yes
                                       leaf           0       1       2       3

Row 0 passes C's test, but stays at leaf 0: that is left of a = 2, so C is not on its path.

With 64 trees, `byte`, `edge`, `a` and `leaf` are vectors, and `bins[byte]` is one byte shuffle. This costs the same for
any shape of tree. A symmetric tree needs only a step for each level, which sets one bit of the leaf's number.

`layout` plans the lanes and steps, and `strategy` emits the loop over them. `row_bytes` finds a row's bins, and
`categories` answers the category splits.
"""

from treecomp.lowering.strategies.lanes.layout import Layout, plan_layout
from treecomp.lowering.strategies.lanes.strategy import Lanes, loads_each_byte

__all__ = ["Lanes", "Layout", "loads_each_byte", "plan_layout"]
