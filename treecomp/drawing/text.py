"""Diagrams as indented text and in Graphviz's language."""

from treecomp.drawing.diagram import Box

SPLIT_COLOUR, LEAF_COLOUR = "E8EEF7", "E6F4E6"
_MOST_INDENT = 60  # levels; deeper lines state theirs, so that the text grows no faster than the tree


def as_text(boxes: list[Box]) -> str:
    lines, features = [], list[str]()
    for box in boxes:
        del features[box.depth :]
        indent = "    " * min(box.depth - 1, _MOST_INDENT) + f"[{box.depth}] " * (box.depth - 1 > _MOST_INDENT)
        test = f"{indent}{features[-1]} {box.branch}" if features else ""
        if box.children:
            features.append(box.lines[0])
            lines += [test] * bool(test)
        else:
            lines.append(f"{test} -> " * bool(test) + ", ".join(box.lines) + f" ({box.weight})" * bool(box.weight))
    return "\n".join(lines) + "\n"


def as_dot(boxes: list[Box]) -> str:
    lines = [
        "digraph tree {",
        '    node [shape=box, style="rounded,filled", fontname=Helvetica];',
        "    edge [fontname=Helvetica, fontsize=11];",
    ]
    for number, box in enumerate(boxes):
        label = r"\n".join(_quoted(line) for line in [*box.lines, box.weight] if line)
        lines.append(f'    n{number} [label="{label}", fillcolor="#{LEAF_COLOUR if box.is_leaf else SPLIT_COLOUR}"];')
        lines += [f'    n{number} -> n{child} [label=" {_quoted(boxes[child].branch)}"];' for child in box.children]
    return "\n".join([*lines, "}\n"])


def _quoted(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
