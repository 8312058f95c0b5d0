"""Diagrams as SVG and TikZ, which share one layout. Its units are a fixed-width font's characters and lines."""

import html
import textwrap
import unicodedata
from dataclasses import dataclass

from treecomp.drawing.diagram import Box
from treecomp.drawing.text import LEAF_COLOUR, SPLIT_COLOUR

_WRAP, _PADDING, _GAP, _DROP = 20, 2, 2, 2.0  # a branch's width; inside and between boxes; a line's fall
_SVG_CHARACTER, _SVG_LINE = 7.3, 16  # pixels, at a font size of 12
_TEX_CHARACTER, _TEX_LINE = 4.25, 9.5  # points, in \footnotesize
_TEX_LARGEST = 16_000  # points; TeX has no larger length


@dataclass
class _Placed:
    """A box with its branch's label on top."""

    label: list[str]
    lines: list[str]
    width: float
    x: float = 0.0  # of the centre
    y: float = 0.0  # of the box's top

    @property
    def bottom(self) -> float:
        return self.y + len(self.lines) + 0.5

    @property
    def top(self) -> float:
        return self.y - len(self.label) - 0.3


def _width(lines: list[str]) -> int:
    return max((sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line) for line in lines), default=0)


def _lay_out(boxes: list[Box]) -> tuple[list[_Placed], float, float]:
    """Each subtree gets a strip as wide as it needs, and each level a band as tall. Gives the size of the whole too."""
    texts = [[*box.lines, *[box.weight] * bool(box.weight)] for box in boxes]
    placed = [
        _Placed(textwrap.wrap(b.branch, _WRAP), t, _width(t) + _PADDING) for b, t in zip(boxes, texts, strict=True)
    ]
    strips, starts = [max(own.width, _width(own.label)) + _GAP for own in placed], [0.0] * len(boxes)
    for number, box in reversed(list(enumerate(boxes))):
        strips[number] = max(strips[number], sum(strips[child] for child in box.children))
    levels: dict[int, list[_Placed]] = {}
    for number, box in enumerate(boxes):
        levels.setdefault(box.depth, []).append(placed[number])
        start = starts[number] + (strips[number] - sum(strips[child] for child in box.children)) / 2
        placed[number].x = starts[number] + strips[number] / 2
        for child in box.children:
            starts[child], start = start, start + strips[child]
    bottom = 0.5 - _DROP
    for level in levels.values():
        y = bottom + _DROP + max(len(own.label) for own in level)
        for own in level:
            own.y = y
        bottom = max(own.bottom for own in level)
    return placed, strips[0], bottom + 0.5


def _route(parent: _Placed, child: _Placed, siblings: list[_Placed]) -> list[tuple[float, float]]:
    """Down, across and down again, so that no line crosses a label."""
    across = min(own.top for own in siblings) - _DROP / 3
    return [(parent.x, parent.bottom), (parent.x, across), (child.x, across), (child.x, child.top)]


def _routes(boxes: list[Box], placed: list[_Placed]) -> list[list[tuple[float, float]]]:
    routes = []
    for box, own in zip(boxes, placed, strict=True):
        highest = sorted((placed[child] for child in box.children), key=lambda child: child.top)[:1]
        routes += [_route(own, placed[child], highest) for child in box.children]
    return routes


def as_svg(boxes: list[Box]) -> str:
    placed, width, height = _lay_out(boxes)
    w, h = _SVG_CHARACTER, _SVG_LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width * w:.0f}" height="{height * h:.0f}" '
        f'viewBox="0 0 {width * w:.0f} {height * h:.0f}" font-family="monospace" font-size="12" text-anchor="middle">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for route in _routes(boxes, placed):
        points = " ".join(f"{x * w:.1f},{y * h:.1f}" for x, y in route)
        parts.append(f'<polyline points="{points}" fill="none" stroke="#777"/>')
    for box, own in zip(boxes, placed, strict=True):
        colour = LEAF_COLOUR if box.is_leaf else SPLIT_COLOUR
        parts.append(
            f'<rect x="{(own.x - own.width / 2) * w:.1f}" y="{own.y * h:.1f}" width="{own.width * w:.1f}" '
            f'height="{(own.bottom - own.y) * h:.1f}" rx="5" fill="#{colour}" stroke="#777"/>'
        )
        for top, lines in (own.top - 0.2, own.label), (own.y, own.lines):
            parts += [
                f'<text x="{own.x * w:.1f}" y="{(top + i) * h:.1f}">{html.escape(line)}</text>'
                for i, line in enumerate(lines, 1)
            ]
    return "\n".join([*parts, "</svg>\n"])


def as_tikz(boxes: list[Box]) -> str:
    placed, width, height = _lay_out(boxes)
    scale = min(1.0, _TEX_LARGEST / max(width * _TEX_CHARACTER, height * _TEX_LINE))
    w, h = _TEX_CHARACTER * scale, -_TEX_LINE * scale

    def point(x: float, y: float) -> str:
        return f"({x * w:.2f}pt,{y * h:.2f}pt)"

    parts = [
        rf"\begin{{tikzpicture}}[font=\ttfamily\footnotesize, nodes={{anchor=base, scale={scale:.4f}}}]",
        r"\frenchspacing",
        rf"\definecolor{{treesplit}}{{HTML}}{{{SPLIT_COLOUR}}}\definecolor{{treeleaf}}{{HTML}}{{{LEAF_COLOUR}}}",
        *(rf"\draw[gray] {' -- '.join(point(*p) for p in route)};" for route in _routes(boxes, placed)),
    ]
    for box, own in zip(boxes, placed, strict=True):
        corners = f"{point(own.x - own.width / 2, own.y)} rectangle {point(own.x + own.width / 2, own.bottom)}"
        parts.append(rf"\draw[gray, rounded corners=3pt, fill={'treeleaf' if box.is_leaf else 'treesplit'}] {corners};")
        for top, lines in (own.top - 0.2, own.label), (own.y, own.lines):
            parts += [rf"\node at {point(own.x, top + i)} {{{_tex(line)}}};" for i, line in enumerate(lines, 1)]
    return "\n".join([*parts, "\\end{tikzpicture}\n"])


def _tex(text: str) -> str:
    """A character that TeX would act on goes by its number, which the typewriter font has as in ASCII."""
    return "".join(rf"{{\char{ord(c)}}}" if c in '\\{}$&#^_%~"`|' else c for c in text)
