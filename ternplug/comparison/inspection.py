"""Where a difference comes from: unusual test rows, and the ternary splits that gained most."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ternplug.arrays import Bytes, Floats, Mask
from ternplug.comparison.tuning import N_REPORTED_SPLITS, RARE_SUBGROUP_BELOW
from ternplug.data.table import Categories, Dataset, Table, Targets
from ternplug.evaluation.metrics import mean
from ternplug.model.ensemble import Ensemble
from ternplug.model.nodes import branches_of, rows_at
from ternplug.model.trees import Tree
from ternplug.model.tuning import MAX_CATEGORIES_PER_LINE
from ternplug.model.wording import Wording

SUBGROUPS = {
    "missing": "a missing value",
    "rare": f"a category seen under {RARE_SUBGROUP_BELOW} times",
    "unseen": "a category never seen",
    "ordinary": "none of these",
}


def subgroups_of(test: Table, train: Table) -> dict[str, Mask]:
    """Return a mask of the test rows in each of the `SUBGROUPS`. A row may be in several."""
    missing, rare, unseen = np.zeros((3, test.n_rows), np.bool_)
    for position, values in enumerate(test.columns):
        if test.schema.columns[position].is_ignored:
            continue
        if not isinstance(values, Categories):
            missing |= np.isnan(test.numbers(position))
            continue
        known = train.categories(position)
        count_of = dict(zip(known.labels, known.counts().tolist(), strict=True))
        counts = np.array([count_of.get(label, 0) for label in values.labels])[values.codes]
        is_missing = values.codes == values.missing_code
        missing |= is_missing
        rare |= ~is_missing & (counts > 0) & (counts < RARE_SUBGROUP_BELOW)
        unseen |= ~is_missing & (counts == 0)
    return dict(zip(SUBGROUPS, (missing, rare, unseen, ~(missing | rare | unseen)), strict=True))


def of_whole_queries(subgroups: dict[str, Mask], targets: Targets) -> dict[str, Mask]:
    """Extend the subgroups to whole queries. A query is unusual if one of its rows is."""
    starts, sizes = targets.query_starts[:-1], np.diff(targets.query_starts)
    joins = {name: np.logical_and if name == "ordinary" else np.logical_or for name in subgroups}
    return {
        name: joins[name].reduceat(rows, starts).repeat(sizes) for name, rows in subgroups.items()
    }


class _SplitUse(NamedTuple):
    """One occurrence of a split: a tree, and the split's index in it."""

    tree: Tree
    split: int


def top_ternary_splits(
    ensemble: Ensemble, test: Dataset, has_means: bool = True
) -> list[dict[str, Any]]:
    """Describe the ternary splits with the most gain over all trees, branch by branch.

    Set `has_means` to False if a mean of the targets would say nothing. It is then left out.
    """
    zeros = np.zeros(test.table.n_rows)
    targets = test.targets if has_means else Targets(values=zeros, weights=zeros)
    full, short = Wording(ensemble.schema), Wording(ensemble.schema, MAX_CATEGORIES_PER_LINE)
    # Splits are keyed by their wording, since several statistics can part a column in the same way.
    uses_of: dict[tuple[str, ...], list[_SplitUse]] = defaultdict(list)
    for tree in ensemble.trees:
        for index, split in enumerate(tree.splits):
            if split.n_branches == 3:
                uses_of[full.branches(split)].append(_SplitUse(tree, index))
    total_gain = sum(tree.gains.sum() for tree in ensemble.trees) or np.nan

    found = []
    for uses in heapq.nlargest(N_REPORTED_SPLITS, uses_of.values(), key=_gain):
        split = uses[0].tree.splits[uses[0].split]
        branch_of_row = split.branches(test.table)
        effects = _effects(uses, test.table, branch_of_row, ensemble.n_outputs)
        branches = [
            {"text": text, **_describe_branch(ensemble, targets, branch_of_row == b, effects[b])}
            for b, text in enumerate(short.branches(split))
        ]
        found.append(
            {"gain_share": _gain(uses) / total_gain, "uses": len(uses), "branches": branches}
        )
    return found


def _gain(uses: Sequence[_SplitUse]) -> float:
    return sum(tree.gains[split] for tree, split in uses)


def _effects(
    uses: Sequence[_SplitUse], table: Table, branch_of_row: Bytes, n_outputs: int
) -> Floats:
    """Return what the uses add, on average, to the rows of each branch, as `(3, outputs)`.

    Each use counts by the share of those rows that reach it, which is small for a deep node.
    """
    effects = np.zeros((3, n_outputs))
    n_rows = np.bincount(branch_of_row, minlength=3)
    for tree, split in uses:
        n_reached = np.bincount(branch_of_row[rows_at(tree, split, table)], minlength=3)
        shares = n_reached / n_rows.clip(1)
        effects[:, tree.outputs] += shares[:, None] * branches_of(tree)[split].effects
    return effects


def _describe_branch(
    ensemble: Ensemble, targets: Targets, rows: Mask, effects: Floats
) -> dict[str, Any]:
    """Return a branch's number of rows, their observed mean, and the branch's effect on them.

    The mean and the effect are those of the second of two classes, or else of the class or target
    that the branch moves most.
    """
    own_targets = targets.take(np.flatnonzero(rows))
    classes = ensemble.classes
    moved = int(np.abs(effects).argmax())
    if classes is None and own_targets.values.ndim > 1:
        own_targets = own_targets.of_output(moved)
        observed, effect, label = own_targets.values, effects[moved], moved
    elif classes is None:
        observed, effect, label = own_targets.values, effects[0], None
    elif len(classes) == 2:
        observed, label = own_targets.values, classes[1]
        effect = effects[0] if len(effects) == 1 else effects[1] - effects[0]
    else:
        observed = (own_targets.values == moved) * 1.0
        effect, label = effects[moved], classes[moved]
    return {
        "rows": rows.sum(),
        "observed": mean(observed, own_targets) if own_targets.total_weight else np.nan,
        "effect": effect,
        "class": label,
    }
