import gzip
import json
import pickle
import struct
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from hashlib import sha256
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import Pool
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from scipy import sparse
from xgboost import DMatrix

import ternplug
from ternplug.data.frames import read_table
from ternplug.model import file
from ternplug.model.file import is_model_file, load_model, save_model
from ternplug.model.predictor import Predictor
from tests.model.ensembles import ensembles, naive_margins, random_ensemble

SAVED = Path(__file__).parent / "saved"


def assert_same(ours, theirs):
    """Field by field, so that a field which the format lacks fails here."""
    if is_dataclass(ours):
        assert type(ours) is type(theirs)
        for field in fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, np.ndarray):
        assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


class Forgery:
    """A file taken apart as docs/file-format.md describes, and resealed with a true checksum."""

    def __init__(self, path):
        self.path, content = path, path.read_bytes()
        _, self.version, length, _ = struct.unpack_from("<8sQQQ", content)
        self.description = json.loads(content[32 : 32 + length])
        self.arrays = bytearray(content[32 + length : -32])
        self.model = self.description["model"]

    def view(self, span, dtype):
        return np.frombuffer(self.arrays, dtype, count=span[1], offset=span[0])

    def first(self, kind):
        return next(record for record in self.model["conditions"] if record["kind"] == kind)

    def load(self, description=None):
        text = description or json.dumps(self.description).encode()
        header = struct.pack("<8sQQQ", b"TERNPLUG", self.version, len(text), len(self.arrays))
        content = header + text + self.arrays
        self.path.write_bytes(content + sha256(content).digest())
        return load_model(self.path)[0]


@pytest.fixture(scope="module")
def case():
    ensemble, _, table = random_ensemble(5, growth="node by node", n_outputs=3, n_stages=2)
    oblivious = random_ensemble(5, n_outputs=3, n_stages=1)[0].trees
    return replace(ensemble, trees=ensemble.trees + oblivious), table


@pytest.fixture
def path(case, tmp_path):
    save_model(case[0], tmp_path / "model.ternplug")
    return tmp_path / "model.ternplug"


@settings(max_examples=15)
@given(ensembles())
def test_every_field_comes_back_and_saves_to_the_same_bytes(tmp_path_factory, case):
    first, second = (tmp_path_factory.getbasetemp() / name for name in ("first", "second"))
    extras = {"history": [0.1, np.inf], "name": "größe \ud83d"}
    save_model(case[0], first, extras)
    loaded, loaded_extras = load_model(first)
    assert_same(case[0], loaded)
    assert loaded_extras == extras
    save_model(loaded, second, extras)
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["no", "größer"]),
        np.array(["1", "2"], object),
        np.array([False, True]),
        np.array([1, 2**63], np.uint64),
        np.array([1, 2], np.float32),
    ],
    ids=repr,
)
def test_labels_and_settings_keep_their_types(tmp_path, classes):
    ensemble = random_ensemble(0, n_stages=0)[0]
    columns = tuple(replace(column, integer_type="uint8") for column in ensemble.schema.columns)
    schema = replace(ensemble.schema, columns=columns, missing_values=("?", -1.0), is_named=False)
    ensemble = replace(ensemble, schema=schema, classes=classes, host_settings={"a": [1, None]})
    save_model(ensemble, tmp_path / "model")
    assert_same(ensemble, load_model(tmp_path / "model")[0])


def test_a_pickled_model_scores_alike(case):
    ensemble, table = case
    assert_array_equal(
        Predictor(pickle.loads(pickle.dumps(ensemble))).margins(table),
        naive_margins(ensemble, table),
    )


@pytest.mark.parametrize("version", range(1, file.VERSION + 1))
@pytest.mark.parametrize("kind", ["oblivious", "node-by-node"])
def test_files_of_every_version_still_open(version, kind):
    """The saved files are never written again. A new version adds its own."""
    ensemble, _ = load_model(SAVED / f"v{version}-{kind}.ternplug")
    expected = json.loads((SAVED / f"v{version}-{kind}.json").read_bytes())
    table = read_table(pd.DataFrame(expected["columns"]), ensemble.schema)
    assert_array_equal(Predictor(ensemble).margins(table), expected["margins"])


def test_what_training_expects_of_unseen_categories_is_saved_from_version_2():
    old, new = (load_model(SAVED / f"v{v}-oblivious.ternplug")[0].schema.columns[1] for v in (1, 2))
    assert (old.unseen_share, old.unused_labels) == (None, ())
    assert (new.unseen_share, new.unused_labels) == (0.125, new.labels[:1])


def test_quantiles_and_further_links_are_saved_from_version_3():
    old, new = (load_model(SAVED / f"v{v}-oblivious.ternplug")[0] for v in (2, 3))
    assert (old.quantiles, new.quantiles) == ((), (0.9, 0.1, 0.5))
    assert load_model(SAVED / "v3-node-by-node.ternplug")[0].task == "ranking"


def test_how_a_model_reads_rows_is_saved_from_version_4():
    old, new = (load_model(SAVED / f"v{v}-node-by-node.ternplug")[0].schema for v in (3, 4))
    assert (old.reads_as_host, old.zero_is_missing) == (True, False)
    assert (new.reads_as_host, new.zero_is_missing) == (False, True)
    assert new.columns[1].unseen_basis == 200
    old, new = (load_model(SAVED / f"v{v}-oblivious.ternplug")[0] for v in (3, 4))
    assert (old.has_offset, new.has_offset) == (None, True)


@pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")
@pytest.mark.parametrize("name", ["offset-catboost", "offset-xgboost", "sparse", "markers"])
def test_estimators_that_version_3_saved_score_as_they_did(name, tmp_path):
    expected = json.loads((SAVED / f"v3-{name}.json").read_bytes())
    rows, loaded = expected["rows"], ternplug.load(SAVED / f"v3-{name}.ternplug")
    assert loaded.host.get_params()["learning_rate"] == 0.5
    forms = {"margins": rows}
    if name == "sparse":
        forms["margins_if_sparse"] = sparse.csr_matrix(rows)
    elif name == "offset-catboost":
        forms["margins_with_offset"] = Pool(rows, baseline=expected["offset"])
    elif name == "offset-xgboost":
        forms["margins_with_offset"] = DMatrix(np.array(rows), base_margin=expected["offset"])

    loaded.save(tmp_path / "again")
    for model in (loaded, ternplug.load(tmp_path / "again")):
        for key, form in forms.items():
            assert model.predict_margin(form) == pytest.approx(expected[key], abs=1e-12)


def test_any_truncation_is_named(path):
    content = path.read_bytes()
    for length in [*range(1, 40), *range(40, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"cannot load .*model\.ternplug: .* is truncated"):
            load_model(path)


def test_any_altered_byte_is_noticed(path):
    content = path.read_bytes()
    for position in [*range(32), *range(32, len(content), 53), len(content) - 1]:
        altered = bytearray(content)
        altered[position] ^= 1
        path.write_bytes(altered)
        with pytest.raises(ValueError, match="checksum" if position >= 32 else "cannot load"):
            load_model(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: b"", "the file is empty"),
        (lambda content: content + b"\n", "oversized"),
        (lambda content: content[:8] + b"\x63" + content[9:], "version is 99.*upgrade ternplug"),
        (lambda content: content[:16] + struct.pack("<Q", 2**30) + content[24:], "too large"),
        (lambda content: content[:24] + struct.pack("<Q", 2**63) + content[32:], "too large"),
        (gzip.compress, "not a ternplug model file"),
        (pickle.dumps, "not a ternplug model file"),
    ],
)
def test_other_files_get_a_clear_error(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load_model(path)


def test_our_files_are_told_by_their_first_bytes(path):
    assert is_model_file(path)
    path.write_text("{}")
    assert not is_model_file(path)


def test_what_could_not_be_loaded_is_not_saved(case, path, monkeypatch):
    before, ensemble = path.read_bytes(), case[0]
    with pytest.raises(ValueError, match=r"cannot save .*not plain data"):
        save_model(ensemble, path, {"hook": print})
    with pytest.raises(ValueError, match="the bias is not finite"):
        save_model(replace(ensemble, bias=ensemble.bias * np.nan), path)
    monkeypatch.setattr(file, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="too large"):
        save_model(ensemble, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def set_child(forgery, old, new):
    children = forgery.view(forgery.model["trees"][0]["children"], "<i4")
    children[children == old] = new


def swap_children(forgery, first, second):
    for old, new in ((first, 999), (second, first), (999, second)):
        set_child(forgery, old, new)


@pytest.mark.parametrize(
    ("forge", "message"),
    [
        (lambda f: f.first("exceeds").update(column=6), "column 6 is out of range"),
        (lambda f: f.first("exceeds").update(column=1), "column 1 is of the wrong kind"),
        (lambda f: f.first("exceeds").update(threshold=np.nan), "threshold is NaN"),
        (lambda f: f.first("lookup_exceeds").update(lookup=-1), "lookup -1 is out of range"),
        (lambda f: f.first("lookup_exceeds").update(threshold=7), "bin 7 is out of range"),
        (lambda f: f.model["lookups"][0].update(bins=[0, 1]), "bins do not match"),
        (lambda f: f.view(f.model["key_lists"][0], "<i8").put(0, 2**63 - 1), "ascending"),
        (lambda f: f.model["key_lists"].extend(f.model["key_lists"] * 100), "arrays overlap"),
        (lambda f: f.model.update(bias=[0, 2**40]), "array is out of range"),
        (lambda f: f.model.update(trees_per_stage=2), "stage is incomplete"),
        (lambda f: f.model["trees"][0].update(first_output=1), "output 1 is out of range"),
        (lambda f: f.model["trees"][-1]["splits"][0][1].__setitem__(0, 3), "branch 3"),
        (lambda f: f.view(f.model["trees"][0]["values"], "<f8").put(0, np.inf), "not finite"),
        (lambda f: set_child(f, 1, 0), "do not form a tree"),
        (lambda f: set_child(f, ~0, ~100), "do not form a tree"),
        (lambda f: swap_children(f, 1, ~(f.model["trees"][0]["covers"][1] - 1)), "form a tree"),
        (lambda f: f.model["classes"]["labels"].pop(), "classes do not match"),
        (lambda f: f.model["schema"].update(key_function="md5"), "key function 'md5' is unknown"),
        (lambda f: f.model.pop("link"), "lacks the field 'link'"),
    ],
)
def test_a_true_checksum_does_not_excuse_an_invalid_model(path, forge, message):
    forgery = Forgery(path)
    forgery.load()
    forge(forgery)
    with pytest.raises(ValueError, match=f"the model is invalid: .*{message}"):
        forgery.load()


@pytest.mark.parametrize("description", [b"[" * 200_000, b"[]", b"\xff", b"{"], ids=len)
def test_a_description_that_is_no_model(path, description):
    with pytest.raises(ValueError, match="the model is invalid"):
        Forgery(path).load(description)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_whatever_loads_scores_as_defined(case, path):
    """numpy checks the bounds that kernels do not, so agreement shows that no index is wild."""
    rng, forgery, table = np.random.default_rng(0), Forgery(path), case[1]
    odd_values = [-1, 0, 1, 2, 3, 8, 2**31, 2**70, 0.5, True, None, "", [], [0, 1], {}]
    n_scored = 0
    for *parents, key in places(forgery.model):
        parent = reduce(getitem, parents, forgery.model)
        original = parent[key]
        for choice in rng.integers(len(odd_values), size=2):
            parent[key], ensemble = odd_values[choice], None
            with suppress(ValueError):
                ensemble = forgery.load()
            if ensemble:
                assert_array_equal(
                    Predictor(ensemble).margins(table), naive_margins(ensemble, table)
                )
                n_scored += 1
        parent[key] = original
    assert n_scored > 20
