"""One tree as a picture: the root on the left, and a line for each leaf."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ternplug.model.describe import tree_title, values_text
from ternplug.model.ensemble import Ensemble
from ternplug.model.nodes import Node, root_of, tree_at
from ternplug.model.trees import Tree
from ternplug.model.tuning import MAX_CATEGORIES_PER_LINE, MAX_PLOT_LEVELS, MAX_PLOT_LINES
from ternplug.model.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_COLOURS = {2: "#6b7280", 3: "#c2410c"}  # A split's colour shows its number of branches.
# The layout leaves room for a label of two lines on each branch.
_INCHES_PER_LEVEL = 2.3
_INCHES_PER_LINE = 0.34
_LABEL_WIDTH = 34


def plot_tree(ensemble: Ensemble, index: int, ax: Axes | None = None) -> Axes:
    """Draw a tree, its three-way nodes in colour. Branches without training rows are left out."""
    tree = tree_at(ensemble, index)
    root = root_of(tree)
    n_levels, n_lines = _extent(root)
    if ax is None:
        from matplotlib import pyplot

        size = _INCHES_PER_LEVEL * (n_levels + 1), _INCHES_PER_LINE * (n_lines + 3)
        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    wording = Wording(ensemble.schema, MAX_CATEGORIES_PER_LINE)
    _Drawing(ax, tree, wording, total_cover=root.cover, n_levels=n_levels).draw(root, level=0)
    ax.set(xlim=(-0.05, n_levels + 1), ylim=(n_lines, -1))
    ax.set_axis_off()
    title = f"{tree_title(ensemble, index)}\nvalue added to the margin (share of the cover)"
    ax.set_title(title, loc="left", fontsize=10, parse_math=False)
    return ax


def _drawn_children(node: Node) -> list[tuple[int, Node]]:
    # A model imported without covers has none anywhere.
    return [(b, child) for b, child in enumerate(node.children) if child.cover or not node.cover]


def _extent(root: Node) -> tuple[int, int]:
    """Return how many levels fit in the picture, and how many lines those levels need."""
    n_levels, frontier = 0, [root]
    while n_levels < MAX_PLOT_LEVELS and any(node.children for node in frontier):
        below = [child for node in frontier for _, child in _drawn_children(node) or [(0, node)]]
        if len(below) > MAX_PLOT_LINES:
            break
        n_levels, frontier = n_levels + 1, below
    return n_levels, len(frontier)


@dataclass(eq=False)
class _Drawing:
    ax: Axes
    tree: Tree
    wording: Wording
    total_cover: float
    n_levels: int
    n_lines: int = 0

    def draw(self, node: Node, level: int) -> float:
        """Draw a node and all the nodes below it. Return the node's vertical position."""
        if node.split is None or level == self.n_levels:
            return self._draw_end(node, level)
        split = self.tree.splits[node.split]
        colour, texts = _COLOURS[split.n_branches], self.wording.branches(split)
        heights = []
        for branch, child in _drawn_children(node):
            height = self.draw(child, level + 1)
            heights.append(height)
            self.ax.plot([level, level + 1], [height, height], color=colour, linewidth=0.8)
            label = textwrap.fill(texts[branch], _LABEL_WIDTH, max_lines=2, placeholder=" …")
            self._write(level + 0.04, height - 0.04, label, colour, alignment="bottom")
        middle = (heights[0] + heights[-1]) / 2
        self.ax.plot([level, level], [heights[0], heights[-1]], color=colour, linewidth=0.8)
        self.ax.plot(level, middle, "o", color=colour, markersize=4, zorder=3)
        return middle

    def _draw_end(self, node: Node, level: int) -> float:
        text = f"{values_text(node.value)}  ({node.cover / (self.total_cover or 1.0):.1%})"
        if node.children:
            text += "  … splits further"
        self._write(level + 0.03, self.n_lines, text, colour="black", alignment="center")
        self.n_lines += 1
        return self.n_lines - 1

    def _write(self, x: float, y: float, text: str, colour: str, alignment: str) -> None:
        # Without `parse_math`, two dollar signs in a user's label would start a formula.
        self.ax.text(x, y, text, color=colour, va=alignment, fontsize=8, parse_math=False)
