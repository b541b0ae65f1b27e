"""The importance of each input column to a model."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.model.conditions import LookupExceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import NodeTree, Tree


def gain_shares(ensemble: Ensemble) -> Floats:
    """Return each column's share of the splits' gains."""
    return _shares(ensemble, (gain for tree in ensemble.trees for gain in tree.gains.tolist()))


def value_change_shares(ensemble: Ensemble) -> Floats:
    """Return each column's share of the leaves' variance between the branches of its splits."""
    return _shares(ensemble, (each for tree in ensemble.trees for each in value_changes(tree)))


def _shares(ensemble: Ensemble, split_importances: Iterable[float]) -> Floats:
    totals = np.zeros(len(ensemble.schema.columns))
    for split, importance in zip(ensemble.splits(), split_importances, strict=True):
        totals[list(split.columns)] += max(importance, 0.0) * np.array(_credit(split))
    return totals / totals.sum() if totals.any() else totals


def _credit(split: Split) -> Sequence[float]:
    """Return the share of a split's importance that goes to each of its columns.

    Equal shares flatter a weak column, so they are used only if training recorded nothing better.
    """
    n_columns = len(split.columns)
    for condition in split.conditions:
        if isinstance(condition, LookupExceeds) and len(condition.lookup.credit) == n_columns:
            return condition.lookup.credit
    return [1 / n_columns] * n_columns


def value_changes(tree: Tree) -> Iterator[float]:
    """Yield, for each split, the weighted sum of squares of the values between its branches."""
    if not isinstance(tree, NodeTree):
        shape = [split.n_branches for split in reversed(tree.splits)]
        covers, values = tree.covers.reshape(*shape, 1), tree.values.reshape(*shape, -1)
        for axis in reversed(range(len(shape))):
            yield _sum_of_squares(values, covers, axis)[0]
        return
    # Leaves come last and in reverse, so that `~leaf` finds them.
    values = np.concatenate([np.zeros((len(tree.splits), tree.values.shape[1])), tree.values[::-1]])
    covers = np.append(np.zeros(len(tree.splits)), tree.covers[::-1])[:, None]
    changes = np.zeros(len(tree.splits))
    for node in reversed(range(len(tree.splits))):
        children = tree.children[node, : tree.splits[node].n_branches]
        changes[node], values[node] = _sum_of_squares(values[children], covers[children], axis=0)
        covers[node] = covers[children].sum()
    yield from changes.tolist()


def _sum_of_squares(values: Floats, covers: Floats, axis: int) -> tuple[float, Floats]:
    """Return the weighted sum of squares about the means along an axis, and those means."""
    totals = covers.sum(axis, keepdims=True)
    means = (values * covers).sum(axis, keepdims=True) / np.where(totals > 0, totals, 1)
    return float((covers * (values - means) ** 2).sum()), means
