"""Makes the masks of a segment's category sets from its bins.

Each row looks its bin up in a membership table, and gets a byte that answers for eight fragments at once. Transposing
the bits of those bytes gives the eight masks.
"""

from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, INDEX, U8, Pointer
from treecomp.kernel.values import Value
from treecomp.kernel.vectors import transpose_bits
from treecomp.lowering.strategies.sliced.bits.masks import MASK_WORDS, MaskPlan, loop_over_parts
from treecomp.lowering.strategies.sliced.fragments import FRAGMENTS_PER_TABLE, Membership
from treecomp.lowering.strategies.sliced.segments import Segments


def define_set_masks(k: Builder, plan: MaskPlan, segments: Segments, region: Region) -> Function:
    vector = k.target.vector(U8)
    membership = Membership(k, plan.fragments, segments)

    @k.function(segment=INDEX, bins=Pointer(U8), n_rows=INDEX, scratch=BUFFER)
    def fill_sets(segment: Value, bins: Value, n_rows: Value, scratch: Value) -> None:
        """Makes the masks of one segment's category sets."""
        masks = k.let("masks", region.within(scratch))
        answers = k.array("answers", vector, 8)  # a byte for each row of a part
        for number in membership.loop_over_tables(segment):
            for row, word in loop_over_parts(k, n_rows):
                membership.look_up(segment, number, bins + row, 8 * vector.size, answers)
                answer_bytes = [k.let("answer", (answers + i * vector.size).load(vector)) for i in range(8)]
                offset = number * (FRAGMENTS_PER_TABLE * MASK_WORDS) + word
                for mask, part in enumerate(transpose_bits(k, answer_bytes), plan.first_fragment):
                    k.store(masks + mask * MASK_WORDS + offset, part)

    return fill_sets
