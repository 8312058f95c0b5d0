"""Draws the sweep's leads as a grid."""

import numpy as np
from matplotlib import colors, figure, rc_context

from benchmarks.sweep import SIZES, lead

_FLOOR, _DARK = 2, 12  # leads below the first are red, and above the second their cells need white text


def draw(results, path):
    leads = np.array([[lead(own, size) if size in own.peer else np.nan for size in SIZES] for own in results])
    chart = figure.Figure((9, 1 + 0.26 * len(results)), layout="constrained")
    axes, scale = chart.subplots(), colors.TwoSlopeNorm(np.log(_FLOOR), np.log(0.5), np.log(60))
    axes.pcolormesh(np.log(leads), cmap="RdBu", norm=scale, edgecolors="white", linewidth=1)
    for (row, column), value in np.ndenumerate(leads):
        if not np.isnan(value):
            colour = "white" if value > _DARK else "black"
            axes.text(column + 0.5, row + 0.5, f"{value:.{int(value < 10)}f}", ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(len(SIZES)) + 0.5, [f"{size:,}" for size in SIZES])
    axes.set_yticks(np.arange(len(results)) + 0.5, [own.case.title.strip() for own in results])
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if ":" in label.get_text() else "normal")
    axes.set_title("Times as fast as the fastest peer, by rows in a call")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "treecomp"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
    return path
