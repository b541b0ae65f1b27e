"""Where a difference comes from: unusual test rows, and the ternary splits that gained most."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ternplug.arrays import Bytes, Floats, Mask
from ternplug.comparison.metrics import mean
from ternplug.data.table import Categories, Dataset, Table, Targets
from ternplug.model.describe import SHORT_LIST
from ternplug.model.ensemble import Ensemble
from ternplug.model.nodes import branches_of, rows_at
from ternplug.model.trees import Tree
from ternplug.model.wording import Wording

RARE_BELOW = 10  # training rows
N_SPLITS = 8

SUBGROUPS = {
    "missing": "a missing value",
    "rare": f"a category seen under {RARE_BELOW} times",
    "unseen": "a category never seen",
    "ordinary": "none of these",
}


def subgroups_of(test: Table, train: Table) -> dict[str, Mask]:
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
        rare |= ~is_missing & (counts > 0) & (counts < RARE_BELOW)
        unseen |= ~is_missing & (counts == 0)
    return dict(zip(SUBGROUPS, (missing, rare, unseen, ~(missing | rare | unseen)), strict=True))


def of_whole_queries(subgroups: dict[str, Mask], targets: Targets) -> dict[str, Mask]:
    """A query is unusual if one of its rows is."""
    starts, sizes = targets.query_starts[:-1], np.diff(targets.query_starts)
    joins = {name: np.logical_and if name == "ordinary" else np.logical_or for name in subgroups}
    return {
        name: joins[name].reduceat(rows, starts).repeat(sizes) for name, rows in subgroups.items()
    }


class _Use(NamedTuple):
    tree: Tree
    split: int


def valuable_splits(
    ensemble: Ensemble, test: Dataset, has_means: bool = True
) -> list[dict[str, Any]]:
    """The ternary splits with the most gain over all trees, and what their branches hold and do.

    Without `has_means`, a mean of the targets would say nothing, and is left out.
    """
    targets = test.targets if has_means else Targets(*np.zeros((2, test.table.n_rows)))
    full, short = Wording(ensemble.schema), Wording(ensemble.schema, SHORT_LIST)
    # Keyed by their words, since several statistics of a column can part it in the same way.
    uses_of: dict[tuple[str, ...], list[_Use]] = defaultdict(list)
    for tree in ensemble.trees:
        for index, split in enumerate(tree.splits):
            if split.n_branches == 3:
                uses_of[full.branches(split)].append(_Use(tree, index))
    total_gain = sum(tree.gains.sum() for tree in ensemble.trees) or np.nan

    found = []
    for uses in heapq.nlargest(N_SPLITS, uses_of.values(), key=_gain):
        split = uses[0].tree.splits[uses[0].split]
        branch_of_row = split.branches(test.table)
        effects = _effects(uses, test.table, branch_of_row, ensemble.n_outputs)
        branches = [
            {"text": text, **_branch(ensemble, targets, branch_of_row == b, effects[b])}
            for b, text in enumerate(short.branches(split))
        ]
        found.append(
            {"gain_share": _gain(uses) / total_gain, "uses": len(uses), "branches": branches}
        )
    return found


def _gain(uses: Sequence[_Use]) -> float:
    return sum(tree.gains[split] for tree, split in uses)


def _effects(uses: Sequence[_Use], table: Table, branch_of_row: Bytes, n_outputs: int) -> Floats:
    """`(3, outputs)`: what the uses add to each branch's rows. A deep node reaches few of them."""
    effects, n_rows = np.zeros((3, n_outputs)), np.bincount(branch_of_row, minlength=3)
    for tree, split in uses:
        n_reached = np.bincount(branch_of_row[rows_at(tree, split, table)], minlength=3)
        shares = n_reached / n_rows.clip(1)
        effects[:, tree.outputs] += shares[:, None] * branches_of(tree)[split].effects
    return effects


def _branch(ensemble: Ensemble, targets: Targets, rows: Mask, effects: Floats) -> dict[str, Any]:
    """Of the second of two classes, or of the class or target that the branch moves most."""
    there, classes = targets.take(np.flatnonzero(rows)), ensemble.classes
    moved = int(np.abs(effects).argmax())
    if classes is None and there.values.ndim > 1:
        there = there.of_output(moved)
        observed, effect, label = there.values, effects[moved], moved
    elif classes is None:
        observed, effect, label = there.values, effects[0], None
    elif len(classes) == 2:
        observed, label = there.values, classes[1]
        effect = effects[0] if len(effects) == 1 else effects[1] - effects[0]
    else:
        observed, effect, label = (there.values == moved) * 1.0, effects[moved], classes[moved]
    return {
        "rows": rows.sum(),
        "observed": mean(observed, there) if there.total_weight else np.nan,
        "effect": effect,
        "class": label,
    }
