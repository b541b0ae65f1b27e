"""Nodes, the frame of splits, text and plots, on one tree stored in both ways."""

import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from ternplug.data.schema import Column, Schema
from ternplug.data.table import Table
from ternplug.model.conditions import Exceeds, Lookup, LookupExceeds, Projection, Split
from ternplug.model.describe import splits_frame, summary_text, tree_text
from ternplug.model.ensemble import Ensemble
from ternplug.model.nodes import branches_of, root_of, rows_at
from ternplug.model.plot import plot_tree
from ternplug.model.tuning import MAX_PLOT_LINES
from tests.model.ensembles import tree_of_either_kind

BAND, DEBT = Split.ladder(Exceeds(0, 25), Exceeds(0, 61)), Split.ladder(Exceeds(1, 0.5))
VALUES, COVERS = np.array([[1.0], [-2], [3], [5], [2], [9]]), np.array([10.0, 30, 20, 10, 30, 0])
OBLIVIOUS = tree_of_either_kind((BAND, DEBT), None, VALUES, COVERS, np.array([3.0, 1.0]))
GROWN = tree_of_either_kind(
    (BAND, DEBT, DEBT, DEBT),
    np.array([[1, 2, 3], [~0, ~3, 0], [~1, ~4, 0], [~2, ~5, 0]], np.int32),
    VALUES,
    COVERS,
    np.ones(4),
)
STUMP = tree_of_either_kind((), np.zeros((0, 3), np.int32), VALUES[:1], COVERS[:1], np.ones(0))


def model(*trees, name="age"):
    schema = Schema((Column(name, False, False), Column("debt", False, False)), "city64", True)
    return Ensemble(schema, trees, np.zeros(1), "identity", "catboost")


def drawn(ensemble):
    ax = plot_tree(ensemble, 0, Figure().add_subplot())
    ax.figure.savefig(io.BytesIO(), format="svg")
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("tree", [OBLIVIOUS, GROWN])
def test_nodes_hold_the_mean_of_their_leaves(tree):
    root = root_of(tree)
    assert (root.cover, root.value[0]) == pytest.approx((100, 1.2))
    assert [(n.cover, n.value[0]) for n in root.children] == [(20, 3), (60, 0), (20, 3)]
    assert [leaf.value[0] for node in root.children for leaf in node.children] == [
        1,
        5,
        -2,
        2,
        3,
        9,
    ]
    assert branches_of(tree)[0].effects[:, 0] == pytest.approx([1.8, -1.2, 1.8])


def test_a_levels_effect_is_measured_within_each_node():
    covers, effects = branches_of(OBLIVIOUS)[1]
    assert covers.tolist() == [60, 40]
    assert effects[:, 0] == pytest.approx([-2 * 40 / 60, 2])


def test_rows_reach_a_node_by_its_path():
    table = Table(model().schema, (np.float32([20, 40, 70]), np.float32([0, 0, 0])), 3)
    assert rows_at(GROWN, 2, table).tolist() == [False, True, False]
    assert rows_at(OBLIVIOUS, 1, table).all()


def test_the_frame_has_a_row_for_each_split():
    frame = splits_frame(model(OBLIVIOUS, STUMP, GROWN))
    assert frame["tree"].tolist() == [0, 0, 2, 2, 2, 2]
    assert frame.iloc[0].tolist() == [
        *(0, 0, "age", 3, 3.0),
        *("age ≤ 25", "25 < age ≤ 61", "age > 61"),
        *(20, 60, 20),
    ]
    assert frame.loc[1, ["middle", "middle_cover"]].isna().all()
    assert splits_frame(model(STUMP)).columns.equals(frame.columns)


def test_text():
    ensemble = model(OBLIVIOUS, GROWN, STUMP)
    assert "6, of which 33% are ternary" in summary_text(ensemble)
    assert "age 50%, debt 50%" in summary_text(ensemble)
    assert tree_text(ensemble, 0).splitlines()[3] == "├─ 25 < age ≤ 61  [60.0%, -1.2]"
    assert tree_text(ensemble, 1).splitlines()[5:8] == [
        "├─ 25 < age ≤ 61  [60.0%, +0]",
        "│  ├─ debt ≤ 0.5  [30.0%, -2]",
        "│  └─ debt > 0.5  [30.0%, +2]",
    ]
    assert tree_text(ensemble, -1).splitlines()[1:] == ["all rows  [100.0%, +1]"]
    with pytest.raises(ValueError, match="no tree 3: the model has 3"):
        tree_text(ensemble, 3)


def test_the_summary_shares_a_combinations_gain_by_its_credit():
    keys, bins = np.zeros(0, np.int64), np.zeros(0, np.uint16)
    lookup = Lookup(Projection((0, 1)), keys, bins, 0, "count", np.ones(1), credit=(0.2, 0.8))
    tree = replace(OBLIVIOUS, splits=(BAND, Split.ladder(LookupExceeds(lookup, 0))))
    assert summary_text(model(tree)).endswith("age 80%, debt 20%")  # 3 + 0.2 and 0.8, of 4


@pytest.mark.parametrize("tree", [OBLIVIOUS, GROWN])
def test_a_plot_shows_three_branches_and_the_leaves_that_hold_rows(tree):
    texts = drawn(model(tree))
    assert {"age ≤ 25", "25 < age ≤ 61", "age > 61", "-2  (30.0%)"} <= set(texts)
    assert sum("%" in text for text in texts) == 5


def test_dollars_in_a_name_start_no_formula():
    assert r"$\x{$ > 61" in drawn(model(OBLIVIOUS, name=r"$\x{$"))


def test_a_large_tree_is_folded():
    large = replace(OBLIVIOUS, splits=(BAND,) * 6, values=np.ones((729, 1)), covers=np.ones(729))
    assert sum("splits further" in text for text in drawn(model(large))) == 81 <= MAX_PLOT_LINES
