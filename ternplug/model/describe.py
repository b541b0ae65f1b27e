"""A model for people to read: all its splits as a data frame, and a summary and a tree as text."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ternplug.arrays import Floats
from ternplug.data.date_parts import UNIT_NAMES
from ternplug.data.schema import Column
from ternplug.model.ensemble import Ensemble
from ternplug.model.importance import gain_shares
from ternplug.model.nodes import Node, branches_of, root_of, tree_at
from ternplug.model.terms import term_trees
from ternplug.model.trees import ObliviousTree, Tree
from ternplug.model.tuning import MAX_CATEGORIES_PER_LINE, MAX_SUMMARY_COLUMNS
from ternplug.model.wording import Wording, printable

_SIDES = {2: ("left", "right"), 3: ("left", "middle", "right")}


def splits_frame(ensemble: Ensemble) -> pd.DataFrame:
    """Return a frame with a row for each split. A level of an oblivious tree is one split.

    `left`, `middle` and `right` say which rows take each branch, and the `_cover` columns give the
    training weight (or hessian, as the host counts it) that did. A binary split has no middle.
    """
    wording = Wording(ensemble.schema)
    rows = []
    for number, tree in enumerate(ensemble.as_grown().trees):
        for index, (split, branches) in enumerate(zip(tree.splits, branches_of(tree), strict=True)):
            sides = _SIDES[split.n_branches]
            rows.append(
                {
                    "tree": number,
                    "split": index,
                    "feature": " × ".join(ensemble.schema.columns[c].name for c in split.columns),
                    "branches": split.n_branches,
                    "gain": tree.gains[index],
                    **dict(zip(sides, wording.branches(split), strict=True)),
                    **{f"{s}_cover": c for s, c in zip(sides, branches.covers, strict=True)},
                }
            )
    covers = [f"{side}_cover" for side in _SIDES[3]]
    return pd.DataFrame(
        rows, columns=["tree", "split", "feature", "branches", "gain", *_SIDES[3], *covers]
    )


def summary_text(ensemble: Ensemble) -> str:
    """Return `summary_facts` as a few lines."""
    return "\n".join(f"{name:<8} {text}" for name, text in summary_facts(ensemble).items())


def summary_facts(ensemble: Ensemble) -> dict[str, str]:
    """Return a few texts on the model's task, its size and the columns that gain most."""
    columns, classes = ensemble.schema.inputs, ensemble.classes
    ensemble = ensemble.as_grown()
    n_categorical = sum(column.is_categorical for column in columns)
    n_dates = sum(column.date_part is not None for column in columns)
    kinds = f"{len(columns) - n_categorical - n_dates:,} numeric, {n_categorical:,} categorical"
    n_leaves = sum(tree.n_leaves for tree in ensemble.trees)
    n_splits = sum(len(tree.splits) for tree in ensemble.trees)
    lines = {
        "host": ensemble.host,
        "task": ensemble.task if classes is None else f"classes {', '.join(map(str, classes))}",
        "columns": f"{kinds}, {n_dates:,} of dates" if n_dates else kinds,
        "dates": "; ".join(filter(None, map(_elapsed_text, columns))),
        "trees": f"{len(ensemble.trees):,}, with {n_leaves:,} leaves",
        "splits": f"{n_splits:,}, of which {ensemble.ternary_share:.0%} are ternary",
        "gain": _gain_by_column(ensemble),
    }
    if terms := term_trees(ensemble):
        n_bands = sum(len(tree.facts.n_rows) for tree in terms)
        lines |= {
            "trees": f"{len(terms):,}, each a table, with {n_bands:,} bands in all",
            "splits": "",
        }
    return {name: printable(text) for name, text in lines.items() if text}


def _elapsed_text(column: Column) -> str:
    """Return how an export counts a date's elapsed time, or nothing for any other column."""
    if (part := column.date_part) is None or part.name != "elapsed":
        return ""
    zone = f" in {part.zone}" if part.zone else ""
    return f"{column.name} in {UNIT_NAMES[part.unit]} since {part.text_of(0)}{zone}"


def _gain_by_column(ensemble: Ensemble) -> str:
    name = Wording(ensemble.schema).name
    shares = np.bincount(ensemble.schema.sources, gain_shares(ensemble))
    top = np.argsort(-shares, kind="stable")[:MAX_SUMMARY_COLUMNS].tolist()
    return ", ".join(f"{name(column)} {shares[column]:.0%}" for column in top if shares[column] > 0)


def tree_text(ensemble: Ensemble, index: int) -> str:
    """Return one tree as text: level by level if it is oblivious, and otherwise as an outline."""
    tree, wording = tree_at(ensemble, index), Wording(ensemble.schema, MAX_CATEGORIES_PER_LINE)
    if isinstance(tree, ObliviousTree) and tree.splits:
        legend = "each level splits every node. Share of the cover, and effect on the margin:"
        lines = _level_lines(tree, wording)
    else:
        legend = "share of the cover, and mean value added to the margin:"
        lines = _outline(tree, wording)
    return "\n".join([f"{tree_title(ensemble, index)}: {legend}", *lines])


def tree_title(ensemble: Ensemble, index: int) -> str:
    """Return a heading with the tree's number, its count of leaves and any class that it serves."""
    tree = tree_at(ensemble, index)
    title = f"Tree {index % len(ensemble.trees)}, {tree.n_leaves:,} leaves"
    if ensemble.classes is not None and tree.values.shape[1] < ensemble.n_outputs:
        title += f", for class {printable(ensemble.classes[tree.first_output])}"
    return title


def values_text(values: Floats) -> str:
    """Return a node's values with their signs, to three digits or as whole numbers if large."""
    return ", ".join(f"{v:+,.0f}" if abs(v) >= 1000 else f"{v:+.3g}" for v in values)


def _level_lines(tree: Tree, wording: Wording) -> Iterator[str]:
    for level, (split, branches) in enumerate(zip(tree.splits, branches_of(tree), strict=True)):
        yield f"level {level}"
        shares = branches.covers / (np.sum(branches.covers) or 1.0)
        for branch, text in enumerate(wording.branches(split)):
            elbow = "└─" if branch == split.n_branches - 1 else "├─"
            yield f"{elbow} {text}  [{shares[branch]:.1%}, {values_text(branches.effects[branch])}]"


def _outline(tree: Tree, wording: Wording) -> Iterator[str]:
    root = root_of(tree)
    pending: list[tuple[Node, str, str]] = [(root, "all rows", "")]
    while pending:
        node, text, indent = pending.pop()
        yield f"{text}  [{node.cover / (root.cover or 1.0):.1%}, {values_text(node.value)}]"
        if node.split is None:
            continue
        texts = wording.branches(tree.splits[node.split])
        for child, text in reversed(list(zip(node.children, texts, strict=True))):
            elbow, below = ("└─", "   ") if child is node.children[-1] else ("├─", "│  ")
            pending.append((child, f"{indent}{elbow} {text}", indent + below))
