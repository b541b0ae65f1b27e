"""Public tables for tests. They are not in the repository, and tests skip without them."""

import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(os.environ.get("TERNPLUG_TEST_DATA", Path(__file__).parents[2] / "shared"))


def outside_file(relative_path):
    path = FOLDER / relative_path
    # A folder that is named or present must be whole: a test then fails, and does not skip.
    if not (FOLDER.exists() or "TERNPLUG_TEST_DATA" in os.environ):
        pytest.skip(f"{relative_path} is not available; set TERNPLUG_TEST_DATA")
    return path


@cache
def _read(name):
    about = json.loads(outside_file("data/datasets.json").read_text())[name]
    frame = pd.read_csv(
        outside_file(f"data/{about['file']}"),
        dtype=dict.fromkeys(about["cat_features"], str),
        keep_default_na=False,
        na_values=[""],
    )
    return frame.sample(frac=1, random_state=0).reset_index(drop=True), about


def real_table(name, n_rows=None):
    """Shuffled rows as (X, y, categorical columns). Categories are text, and NaN where missing."""
    frame, about = _read(name)
    X = frame.iloc[:n_rows].copy()
    return X, X.pop(about["target"]), list(about["cat_features"])
