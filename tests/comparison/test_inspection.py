import numpy as np
import pytest

from ternplug.comparison.inspection import top_ternary_splits
from ternplug.data.schema import Column, Schema
from ternplug.data.table import Dataset, Table, Targets
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Ensemble
from tests.model.ensembles import tree_of_either_kind


def test_a_deep_splits_effect_is_spread_over_the_rows_that_do_not_reach_it():
    schema = Schema((Column("a", False, False), Column("b", False, False)), "city64", True)
    splits = Split.ladder(Exceeds(0, 0)), Split.ladder(Exceeds(1, 1), Exceeds(1, 2))
    children = np.array([[~0, 1, 0], [~1, ~2, ~3]], np.int32)
    tree = tree_of_either_kind(
        splits, children, np.c_[[0.0, -4, 0, 4]], np.ones(4), np.array([3.0, 1.0])
    )
    ensemble = Ensemble(schema, (tree, tree), np.zeros(1), "identity", "xgboost")
    table = Table(schema, (np.float32([0, 0, 0, 1, 1]), np.float32([1, 1, 1, 1, 3])), 5)

    (found,) = top_ternary_splits(ensemble, Dataset(table, Targets(np.arange(5.0), np.ones(5))))
    assert (found["uses"], found["gain_share"]) == (2, 0.25)
    low, _, high = ([b["rows"], b["observed"], b["effect"]] for b in found["branches"])
    assert low == pytest.approx([4, 1.5, 2 * -4 / 4])
    assert high == pytest.approx([1, 4, 2 * 4])
