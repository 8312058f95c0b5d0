"""One tree of any model, for people: as text, Graphviz DOT, TikZ or SVG. Names and labels always stay text."""

from dataclasses import dataclass

from treecomp.drawing import pictures, text
from treecomp.drawing.diagram import diagram
from treecomp.importers import Source, load

__all__ = ["Picture", "draw", "to_dot", "to_svg", "to_text", "to_tikz"]


def to_text(source: Source, tree: int = 0, *, max_depth: int | None = None) -> str:
    """Tree number `tree` of any source that `load` takes, as indented text, down to `max_depth` levels of splits."""
    return text.as_text(diagram(load(source), tree, max_depth))


def to_dot(source: Source, tree: int = 0, *, max_depth: int | None = None) -> str:
    """Like `to_text`, in Graphviz's language."""
    return text.as_dot(diagram(load(source), tree, max_depth))


def to_tikz(source: Source, tree: int = 0, *, max_depth: int | None = None) -> str:
    """Like `to_text`, as a `tikzpicture` for LaTeX. It needs `\\usepackage{tikz}` and nothing else."""
    return pictures.as_tikz(diagram(load(source), tree, max_depth))


def to_svg(source: Source, tree: int = 0, *, max_depth: int | None = None) -> str:
    """Like `to_text`, as an SVG image."""
    return pictures.as_svg(diagram(load(source), tree, max_depth))


@dataclass(frozen=True, repr=False)
class Picture:
    """A notebook shows it as an image, and a terminal as text."""

    svg: str
    text: str

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return self.text


def draw(source: Source, tree: int = 0, *, max_depth: int | None = 4) -> Picture:
    """Like `to_text`, as a picture for a notebook."""
    boxes = diagram(load(source), tree, max_depth)
    return Picture(pictures.as_svg(boxes), text.as_text(boxes))
