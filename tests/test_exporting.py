from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ternplug.estimators.fitted import FittedModel
from ternplug.export.api import checked_deployment, export_to_file
from ternplug.export.exporter import Deployment
from ternplug.host import load_host
from ternplug.model.binary import BinaryTree
from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Projection
from ternplug.model.lowering import SplitOutcomes, by_conditions
from tests.hosts import export_to_host_file
from tests.model.ensembles import ensemble_of, naive_margins, random_ensemble, table_of

HOST = load_host("catboost")
TABLE = table_of(x=[0.0, 1.0, np.nan], a=["p", "q", None], b=["r", "s", "t"])
PAIR = Projection((1, 2))
LOOKUP = Lookup(PAIR, np.sort(PAIR.keys(TABLE)), np.ones(3, np.uint16), 0, "count", np.ones(1))
MISSING = IsIn(1, (TABLE.categories(1).missing_key,))


class FaultyHost:
    def __init__(self, **faults):
        vars(self).update(faults)

    def __getattr__(self, name):
        return getattr(HOST, name)


@pytest.fixture
def give_faults(monkeypatch):
    return lambda **faults: monkeypatch.setattr(FittedModel, "adapter", FaultyHost(**faults))


@pytest.mark.parametrize("suffix", [".cbm", ".json"])
def test_the_file_holds_the_model(tmp_path, suffix):
    ensemble, _, table = random_ensemble(0, one_missing_side=True)
    path = tmp_path / f"modèle 1{suffix}"
    export_to_host_file(ensemble, path)
    margins = HOST.native_margins(HOST.load_native(path), table)
    assert_allclose(margins, naive_margins(ensemble, table), atol=1e-12)
    assert list(tmp_path.iterdir()) == [path]


def test_a_suffix_of_another_host_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"model\.ubj.*catboost model ends in \.cbm"):
        export_to_host_file(ensemble_of([], TABLE), tmp_path / "model.ubj")


@pytest.mark.parametrize(
    ("meant", "written"),
    [
        (Exceeds(0, 0.5), Exceeds(0, float(np.nextafter(np.float32(0.5), np.float32(0))))),
        (Exceeds(0, 0.5), Exceeds(0, float(np.nextafter(np.float32(0.5), np.float32(1))))),
        (Exceeds(0, 0.5), Exceeds(0, 0.5, if_missing=True)),
        (MISSING, IsIn(1, ())),
        (LookupExceeds(LOOKUP, 0), LookupExceeds(replace(LOOKUP, bins=LOOKUP.bins * 0), 0)),
        (LookupExceeds(LOOKUP, 0), LookupExceeds(replace(LOOKUP, unseen_bin=1), 0)),
    ],
    ids=["border below", "border above", "NaN", "missing category", "seen pair", "unseen pair"],
)
def test_the_least_mistranslation_is_caught(give_faults, meant, written):
    _ = FittedModel(ensemble_of([meant], TABLE)).export
    give_faults(export=lambda *_: HOST.export(ensemble_of([written], TABLE)))
    with pytest.raises(RuntimeError, match="the export was refused"):
        _ = FittedModel(ensemble_of([meant], TABLE)).export


@pytest.mark.parametrize(
    "fault",
    [
        lambda margins: margins + 1e-5,
        lambda margins: margins + (len(margins) == 1),
        lambda margins: margins * np.nan,
        lambda margins: margins.repeat(2, axis=1),
    ],
    ids=["small", "single rows only", "NaN", "shape"],
)
def test_wrong_margins_are_caught(give_faults, fault):
    give_faults(native_margins=lambda *arguments: fault(HOST.native_margins(*arguments)))
    with pytest.raises(RuntimeError, match="differ from ternplug's"):
        _ = FittedModel(ensemble_of([MISSING], TABLE)).export


def test_the_tolerance_follows_large_margins(give_faults):
    give_faults(native_margins=lambda *arguments: HOST.native_margins(*arguments) + 1e-2)
    native = FittedModel(replace(ensemble_of([MISSING], TABLE), bias=np.array([1e5]))).export
    assert native.is_fitted()


def test_a_file_that_reloads_wrongly_never_appears(tmp_path):
    other = HOST.export(ensemble_of([Exceeds(0, 0.5)], TABLE))
    faulty = FaultyHost(save_native=lambda _, path: HOST.save_native(other, path))
    path = tmp_path / "model.cbm"
    path.write_text("the model in production")
    with pytest.raises(RuntimeError, match="the export was refused"):
        export_to_file(faulty, ensemble_of([MISSING], TABLE), path)
    assert path.read_text() == "the model in production"
    assert list(tmp_path.iterdir()) == [path]


class BinaryWalker:
    """An `Exporter` that is no host. Its model is binary trees, which it walks node by node."""

    name, model_suffixes, export_tolerance = "the walker", (".walk",), 1e-12

    def deploy(self, ensemble, record=None):
        trees = [
            (tree, BinaryTree.of(tree, [by_conditions(SplitOutcomes.of(s)) for s in tree.splits]))
            for tree in ensemble.trees
        ]
        return Deployment((ensemble.bias, trees), self.name, unread={})

    def native_margins(self, native, table):
        bias, trees = native
        margins = np.tile(bias, (table.n_rows, 1))
        for tree, binary in trees:
            nodes = np.zeros(table.n_rows, int)
            for node, test in enumerate(binary.tests):
                if test is not None:
                    nodes = np.where(nodes == node, binary.left[node] + test.holds(table), nodes)
            margins[:, tree.outputs] += tree.values[~np.array(binary.sources)[nodes]]
        return margins

    def native_predictions(self, native, table):
        return None

    def quantiles_of(self, ensemble):
        return ensemble.quantiles


@pytest.mark.parametrize("growth", ["oblivious", "node by node", "mixed"])
@pytest.mark.parametrize("seed", range(3))
def test_binary_trees_score_as_the_model_and_keep_its_covers(growth, seed):
    ensemble, *_ = random_ensemble(seed, growth=growth, n_stages=4)
    _, trees = checked_deployment(BinaryWalker(), ensemble).native
    assert len(trees) >= 4
    for tree, binary in trees:
        leaves, covers = ~np.array(binary.sources), np.array(binary.covers)
        by_leaf = np.bincount(leaves[leaves >= 0], covers[leaves >= 0], tree.n_leaves)
        is_reached = np.isin(np.arange(tree.n_leaves), leaves)
        assert_allclose(by_leaf[is_reached], tree.covers[is_reached])


def test_outputs_that_come_back_sorted_are_caught_unless_they_are_quantiles():
    class Sorting(BinaryWalker):
        def native_predictions(self, native, table):
            return np.sort(self.native_margins(native, table))

    ensemble = replace(random_ensemble(0, n_outputs=3, n_stages=0)[0], link="identity")
    ensemble = replace(ensemble, bias=np.array([3.0, 1.0, 2.0]), classes=None)
    checked_deployment(Sorting(), replace(ensemble, quantiles=(0.9, 0.1, 0.5)))
    with pytest.raises(RuntimeError, match="in a way that ternplug does not know"):
        checked_deployment(Sorting(), replace(ensemble, quantiles=()))
