import hashlib
import json

import numpy as np
import pytest
from catboost import CatBoostRegressor, Pool

from ternplug.data.keys import KEY_FUNCTIONS, city32, city64


def catboost_hashes(labels, folder):
    """The hashes that CatBoost lists when it saves a model together with a pool."""
    model = CatBoostRegressor(1, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit([["a"], ["b"]] * 5, [0, 1] * 5, cat_features=[0])
    pool = Pool([[label] for label in labels], cat_features=[0])
    model.save_model(str(folder / "model.json"), format="json", pool=pool)
    saved = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    hash_of = {item["value"]: item["hash"] for item in saved["features_info"]["cat_features_hash"]}
    return np.array([hash_of[label] for label in labels]).astype(np.int32)


@pytest.mark.parametrize("alphabet", ["abcXYZ 019-_", "aé東ÿ🌲"])
def test_city32_is_catboosts_hash_at_every_length(alphabet, tmp_path):
    rng = np.random.default_rng(0)
    labels = ["".join(rng.choice(list(alphabet), length)) for length in [*range(300), 5000] * 2]
    np.testing.assert_array_equal(city32(labels), catboost_hashes(labels, tmp_path))


def test_city32_reads_a_missing_value_as_the_text_nan():
    missing, text = city32([None, "nan"])
    assert missing == text


def test_city64_gives_a_missing_value_its_own_key():
    assert len(set(city64([None, "nan", "", "None", "\xff"]))) == 5


def test_city64_extends_city32_and_tells_its_collisions_apart():
    labels = [f"id{number}" for number in range(300_000)]
    narrow, wide = city32(labels), city64(labels)
    np.testing.assert_array_equal(wide.astype(np.int32), narrow)
    assert len(np.unique(narrow)) < len(np.unique(wide)) == len(labels)


@pytest.mark.parametrize("key_function", KEY_FUNCTIONS.values())
def test_no_labels_give_no_keys(key_function):
    keys = key_function([])
    assert (keys.shape, keys.dtype) == ((0,), np.int64)


def test_city64_gives_the_keys_that_saved_models_hold():
    """The digest is of keys from release 1afeff3, for labels of every length up to 299."""
    labels = [(text * 300)[:length] for text in ("aé東🌲 0", "x") for length in range(300)]
    digest = hashlib.sha256(city64([*labels, None]).astype("<i8").tobytes()).hexdigest()
    assert digest == "77d736e282625efcb29684a1e7ec2d4111ac8fd0377374f85a229fc0f00e5076"
