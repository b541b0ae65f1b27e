import re

import numpy as np
import pytest

from ternplug.boosting.options import Options
from ternplug.errors import TernplugWarning, UnsupportedConfigError
from tests.learner import boost, dataset, plan_for, with_options

DATA = dataset({"x": np.arange(300.0)})


def applied(depth, **options):
    return with_options(plan_for(DATA, tree={"depth": depth}, n_stages=1000), DATA, **options)


@pytest.mark.parametrize(
    ("depth", "options", "levels"),
    [
        (6, {"arity": 3}, 4),
        (6, {"arity": 3, "levels": "floor"}, 3),
        (1, {"arity": 3, "levels": "floor"}, 1),
        (8, {"arity": 3, "levels": "floor"}, 5),
        (6, {"arity": 2, "levels": "floor"}, 6),
        (6, {"arity": "auto"}, 6),
        (6, {"arity": 2, "levels": np.int64(2)}, 2),
        (None, {"arity": 3}, None),
    ],
)
def test_depth_rules(depth, options, levels):
    assert applied(depth, **options).tree.depth == levels


@pytest.mark.parametrize(("depth", "budget"), [(3, 8), (6, 8), (9, 11), (15, 16)])
def test_auto_has_a_budget_of_exported_levels(depth, budget):
    assert applied(depth).tree.max_exported_levels == budget


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("arity", 4),
        ("arity", "3"),
        ("arity", [2]),
        ("levels", 0),
        ("levels", True),
        ("levels", 2.5),
        ("mode", "Fast"),
        ("split_score", "l2"),
        ("gamma", -1),
        ("gamma", np.nan),
        ("gamma", "0"),
        ("scheme", "kfold"),
    ],
)
def test_a_bad_option_is_named_with_its_value(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* not {re.escape(repr(value))}"):
        Options(**{name: value})


def test_a_tree_too_large_to_hold_or_to_export_is_refused_with_the_estimate():
    with pytest.raises(UnsupportedConfigError, match=r"depth 16 at arity 3 .* 641\.\d GiB"):
        boost(applied(6, arity=3, levels=16), DATA, (), None)
    with pytest.raises(UnsupportedConfigError, match="export as 18 binary levels"):
        boost(applied(6, arity=3, levels=9), DATA, (), None)


def test_only_binary_reference_mode_warns_of_what_stands_in_the_way_of_parity(recwarn):
    plan = plan_for(DATA, parity_obstacles=("rsm=0.5",))
    with_options(plan, DATA, arity=2)
    with_options(plan, DATA, arity=3, mode="reference")
    assert not recwarn
    with pytest.warns(TernplugWarning, match=r"rsm=0\.5"):
        with_options(plan, DATA, arity=2, mode="reference")
