"""Walks a table of nodes without branching on the data, many walks at a time so that their loads overlap.

This is the interleaved, predicated traversal of VPred (Asadi, Lin and de Vries). A *walk* is one row going down one
tree. A few hundred make a list, and a *pass* moves each of them on and prefetches the node that it reaches. By the next
pass that node has arrived, so a model far larger than the cache is walked almost as fast as one within it.

The first passes take every walk through the levels that most of them need. Then those that have arrived leave the list,
and again after each few levels, so none waits for a deeper one.

`nodes` has the table and its one step, `schedule` plans the passes, and `walker` emits them. `strategy` makes the
lists: from one row and many trees, or from a tile of rows and a few.
"""

from treecomp.lowering.strategies.walk.schedule import WalkPlan, plan_walks
from treecomp.lowering.strategies.walk.strategy import Walk

__all__ = ["Walk", "WalkPlan", "plan_walks"]
