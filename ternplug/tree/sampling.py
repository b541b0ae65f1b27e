"""Row samplers. They weigh rows for the split search; leaves are fitted on all rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Numbers
from ternplug.kernels import lean_kernel
from ternplug.workers import Workers

# The threshold of a gradient-based sample is solved on at most this many rows.
_THRESHOLD_ROWS = 1024


class RowSampler(ABC):
    @abstractmethod
    def weights(
        self, gradient: Floats, leaf_size: float | None, rng: np.random.Generator, workers: Workers
    ) -> Numbers:
        """A factor for each row, 0 for those left out.

        `gradient` is `(outputs, rows)`. `leaf_size` is the mean absolute leaf of the last tree.
        """


@dataclass(frozen=True)
class BernoulliSampler(RowSampler):
    share: float

    def weights(
        self, gradient: Floats, leaf_size: float | None, rng: np.random.Generator, workers: Workers
    ) -> Numbers:
        return np.asarray(rng.random(gradient.shape[1]) < self.share, np.float32)


@dataclass(frozen=True)
class BayesianSampler(RowSampler):
    temperature: float

    def weights(
        self, gradient: Floats, leaf_size: float | None, rng: np.random.Generator, workers: Workers
    ) -> Numbers:
        weights = np.asarray(rng.standard_exponential(gradient.shape[1]), np.float32)
        return weights if self.temperature == 1 else weights ** np.float32(self.temperature)


@dataclass(frozen=True)
class GradientSampler(RowSampler):
    """Minimal variance sampling: keep a row with a chance that grows with its gradient.

    The chance is `min(1, sqrt(g² + regulariser) / threshold)`, and a kept row counts for its
    inverse. By default the regulariser is the square of `leaf_size`, or at first of the mean `|g|`.
    """

    share: float
    regulariser: float | None = None

    def weights(
        self, gradient: Floats, leaf_size: float | None, rng: np.random.Generator, workers: Workers
    ) -> Numbers:
        n_rows = gradient.shape[1]
        regulariser = self.regulariser
        if regulariser is None:
            regulariser = (float(np.abs(gradient).mean()) if leaf_size is None else leaf_size) ** 2
        norms = gradient[0] if len(gradient) == 1 else np.sqrt(np.square(gradient).sum(axis=0))
        is_large = n_rows > _THRESHOLD_ROWS
        probe = norms[rng.integers(n_rows, size=_THRESHOLD_ROWS)] if is_large else norms
        threshold = _solve_threshold(np.sqrt(np.square(probe) + regulariser), self.share)
        weights = np.empty(n_rows, np.float32)
        salt = int(rng.integers(1 << 32))
        workers.over_rows(
            lambda rows: _draw(
                norms[rows], regulariser, threshold, rows.start, salt, weights[rows]
            ),
            n_rows,
        )
        return weights


@lean_kernel
def _solve_threshold(sizes: Floats, share: float) -> float:
    """The `t` at which `min(1, sizes / t)` has the mean `share`, approached from above."""
    threshold, n_certain = np.inf, -1
    while True:
        count, others = 0, 0.0
        for size in sizes:
            count += size >= threshold
            others += 0.0 if size >= threshold else size
        if count <= n_certain or others == 0.0 or count >= share * len(sizes):
            return threshold if count else others / (share * len(sizes))
        threshold, n_certain = others / (share * len(sizes) - count), count


@lean_kernel
def _draw(
    norms: Floats, regulariser: float, threshold: float, first_row: int, salt: int, weights: Numbers
) -> None:
    """Fill `weights (rows,)`. A row's draw is a hash of its number, so blocks are independent."""
    scale = 1 / (threshold * threshold)
    for row in range(len(norms)):
        bits = ((first_row + row) * 0x1E3779B1 + salt) & 0xFFFFFFFF
        bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
        bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
        uniform = np.float32(np.int32(bits >> 8)) * np.float32(2.0**-24)
        # Relative to the threshold, so that float32 holds it whatever the scale of the target.
        chance = np.sqrt(np.float32((norms[row] * norms[row] + regulariser) * scale))
        inverse_chance = np.float32(1.0) / chance if chance < 1 else np.float32(1.0)
        weights[row] = inverse_chance if uniform * inverse_chance < 1 else np.float32(0.0)
