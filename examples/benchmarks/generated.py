"""Large generated tables for the speed benchmark."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

CARDINALITIES = [5, 12, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000]


def numeric(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """28 columns and a binary target with curves and interactions."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), np.float32)
    x = X.T
    curves = np.sin(2 * x[0]) + 0.5 * x[1] ** 2 - np.abs(x[2]) + (np.abs(x[3] - 0.5) < 0.6)
    interactions = 0.8 * x[4] * x[5] + np.tanh(x[6]) * (x[7] > 0) + 0.5 * np.cos(x[8] + x[9])
    margin = curves + interactions + X[:, 10:20] @ np.linspace(0.4, 0.05, 10, dtype=np.float32)
    return X, (rng.random(n_rows) < expit(margin - 0.5)).astype(np.int8)


def categorical(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Ten skewed categorical columns; a binary target with an effect for each and for a pair."""
    effects, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    codes = [(size * rng.random(n_rows) ** 2).astype(np.int32) for size in CARDINALITIES]
    margin = effects.normal(0, 0.6, CARDINALITIES[1:3])[codes[1], codes[2]]
    columns = {}
    for index, (size, column) in enumerate(zip(CARDINALITIES, codes, strict=True)):
        margin += effects.normal(0, 0.4, size)[column]
        columns[f"c{index}"] = pd.Categorical.from_codes(column, [f"v{v}" for v in range(size)])
    return pd.DataFrame(columns), (rng.random(n_rows) < expit(margin)).astype(np.int8)


def sparse_words(n_rows: int, seed: int = 0) -> tuple[sparse.csr_matrix, np.ndarray]:
    """10,000 columns with 0.3% of the cells filled, and a target that 2,000 of them move."""
    rng = np.random.default_rng(seed)
    X = sparse.random(n_rows, 10_000, 0.003, "csr", np.float32, rng)
    effects = np.append(np.random.default_rng(0).normal(0, 2, 2000), np.zeros(8000))
    return X, (rng.random(n_rows) < expit(X @ effects)).astype(np.int8)
