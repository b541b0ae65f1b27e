"""Parity with XGBoost, stage by stage, where the only difference allowed is a proven tie.

XGBoost ranks splits in float32, so it may take either of two that are equal to that precision.
After such a stage ternplug starts again from XGBoost's margins, so every stage is compared.
"""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost
from sklearn.base import clone

import ternplug
from ternplug.data.frames import read_table
from ternplug_xgboost import HOST
from tests.model.ensembles import naive_leaves

TOLERANCE = 1e-5  # on margins, relative to the largest
TIE = 2e-6  # on gains, relative to the scores that they are the difference of


def stages_with_ties(host, X, y, X_new, derive, sample_weight=None):
    """Assert parity on both tables. `derive(margin, y)` gives g and h, `(rows, outputs)`."""
    native = clone(host).fit(X, y, sample_weight=sample_weight)
    rows, theirs = pd.concat([X, X_new]), HOST.import_model(native)
    table = read_table(rows, theirs.schema)
    n_stages, n_outputs, n_rows = theirs.n_stages, theirs.n_outputs, len(X)
    expected = [np.tile(theirs.bias, (len(rows), 1))] + [
        native.predict(rows, output_margin=True, iteration_range=(0, n)).reshape(len(rows), -1)
        for n in range(1, n_stages + 1)
    ]
    allowed = TOLERANCE * np.abs(expected[-1]).max()
    weights = np.ones((n_rows, 1)) if sample_weight is None else sample_weight[:, None]

    tied, first = [], 0
    while first < n_stages:
        model = ternplug.wrap(clone(host), arity=2, mode="reference")
        model.set_params(host__n_estimators=n_stages - first)
        start = expected[first][:n_rows] if first else None
        ours = model.fit(X, y, sample_weight=sample_weight, base_margin=start).ensemble_
        margin = ours.bias + (expected[first] if first else np.zeros_like(expected[0]))
        for stage in range(first, n_stages):
            our_trees = ours.trees[(stage - first) * n_outputs :][:n_outputs]
            margin = margin + np.hstack([t.values[naive_leaves(t, table)] for t in our_trees])
            if np.abs(margin - expected[stage + 1]).max() > allowed:
                g, h = derive(expected[stage][:n_rows].astype(np.float64), np.asarray(y)[:, None])
                n_ties = 0
                for output, tree in enumerate(our_trees):
                    judge = _Judge(
                        table, (g * weights)[:, output], (h * weights)[:, output], native
                    )
                    n_ties += judge.count_ties(tree, theirs.trees[stage * n_outputs + output])
                assert n_ties, f"stage {stage} has the same splits and other leaves"
                tied.append(stage)
                break
        first = stage + 1
    return tied


@dataclass
class _Judge:
    table: object  # the training rows, then new ones
    g: np.ndarray
    h: np.ndarray
    native: xgboost.XGBModel

    def __post_init__(self):
        config = json.loads(self.native.get_booster().save_config())["learner"]
        self.parameters = config["gradient_booster"]["tree_train_param"]

    def count_ties(self, ours, theirs):
        """Walk both trees. Wherever they part, the two choices must gain the same."""
        root = [0 if tree.splits else ~0 for tree in (ours, theirs)]
        pending, n_ties = [(*root, np.ones(self.table.n_rows, bool))], 0
        unmatched, scale, spared = np.zeros(2), 0.0, 0
        while pending:
            *nodes, rows = pending.pop()
            if max(nodes) < 0:
                continue
            sides = [
                rows & (tree.splits[node].branches(self.table) == 1) if node >= 0 else None
                for tree, node in zip((ours, theirs), nodes, strict=True)
            ]
            if min(nodes) >= 0 and (is_same := self._match(*sides, rows)) is not None:
                for branch, side in enumerate([rows & ~sides[0], sides[0]]):
                    their_child = theirs.children[nodes[1], branch if is_same else 1 - branch]
                    pending.append((ours.children[nodes[0], branch], their_child, side))
                continue
            gains = np.array([0.0 if s is None else self._gain(rows, s) for s in sides])
            size = gains.max() + 2 * self._score(rows)
            n_ties += 1
            if min(nodes) >= 0:
                where = f"{ours.splits[nodes[0]]} against {theirs.splits[nodes[1]]}"[:500]
                assert abs(gains[0] - gains[1]) <= TIE * size, f"gains {gains} of {where}"
                spared += self._count_splits(theirs, nodes[1]) - self._count_splits(ours, nodes[0])
            else:  # a tie with not splitting or, under `max_leaves`, with another node
                unmatched, scale = unmatched + gains, scale + size
        # Under `max_leaves`, a tree that needs fewer splits below a tie spends them elsewhere.
        excess = unmatched[0] - unmatched[1]
        is_spent = int(self.parameters["max_leaves"]) > 0 and spared * excess > 0
        assert is_spent or abs(excess) <= TIE * scale, f"unmatched gains {unmatched}"
        return n_ties

    def _count_splits(self, tree, node):
        if node < 0:
            return 0
        return 1 + sum(self._count_splits(tree, child) for child in tree.children[node, :2])

    @staticmethod
    def _match(ours, theirs, rows):
        """True for the same sides, False for the same sides swapped, and else None."""
        if np.array_equal(ours, theirs):
            return True
        return False if np.array_equal(ours, rows & ~theirs) else None

    def _gain(self, rows, side):
        rise = self._score(side) + self._score(rows & ~side) - self._score(rows)
        return rise - float(self.parameters["gamma"])

    def _score(self, rows):
        l2, l1, limit = (float(self.parameters[n]) for n in ("lambda", "alpha", "max_delta_step"))
        G, H = self.g[rows[: len(self.g)]].sum(), self.h[rows[: len(self.h)]].sum()
        w = -np.sign(G) * max(abs(G) - l1, 0) / (H + l2)
        w = np.clip(w, -limit, limit) if limit else w
        pays_l1 = not (limit and xgboost.__version__.startswith("3.2."))
        return -(2 * G * w + (H + l2) * w**2 + 2 * l1 * abs(w) * pays_l1)
