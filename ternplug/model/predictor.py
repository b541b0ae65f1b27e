"""Computing a model's margins quickly. `Split.branches` defines the right answer."""

from collections.abc import Iterator

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.sizes import PREDICTION_BLOCK_ROWS
from ternplug.compute.workers import Workers
from ternplug.data.table import Table
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor_channels import Channels
from ternplug.model.predictor_trees import Forest


class Predictor:
    """An ensemble as flat arrays. It is costly to make, so keep it. Threads may share one.

    A row's trees are added in order, so its margin has the same bits in any batch and at any number
    of threads.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self._channels = Channels(c for split in ensemble.splits() for c in split.conditions)
        self._forest = Forest(ensemble.trees, self._channels.tests)
        self._bias = np.array(ensemble.bias, np.float64)[:, None]
        self._n_stages = ensemble.n_stages
        self._trees_per_stage = ensemble.trees_per_stage

    def margins(self, table: Table, n_threads: int = 1) -> Floats:
        """Return the margins as `(rows, outputs)`."""
        margins = np.empty((table.n_rows, len(self._bias)))

        def score(rows: slice) -> None:
            block = self._start(rows)
            self._forest.add(slice(None), self._channels.read(table, rows), block)
            margins[rows] = block.T

        if 0 < table.n_rows <= PREDICTION_BLOCK_ROWS:  # For one row, even idle threads cost much.
            score(slice(0, table.n_rows))
            return margins
        with Workers(n_threads) as workers:
            workers.map(score, _blocks(table.n_rows))
        return margins

    def staged_margins(self, table: Table, n_threads: int = 1) -> Iterator[Floats]:
        """Yield the margins after each stage, each time as a new `(rows, outputs)` array."""
        blocks = _blocks(table.n_rows)
        with Workers(n_threads) as workers:
            channels = workers.map(lambda rows: self._channels.read(table, rows), blocks)
        running = [self._start(rows) for rows in blocks]
        for stage in range(self._n_stages):
            trees = slice(stage * self._trees_per_stage, (stage + 1) * self._trees_per_stage)
            margins = np.empty((table.n_rows, len(self._bias)))
            for rows, block_channels, block in zip(blocks, channels, running, strict=True):
                self._forest.add(trees, block_channels, block)
                margins[rows] = block.T
            yield margins

    def _start(self, rows: slice) -> Floats:
        return self._bias.repeat(rows.stop - rows.start, axis=1)


def _blocks(n_rows: int) -> list[slice]:
    starts = range(0, n_rows, PREDICTION_BLOCK_ROWS)
    return [slice(start, min(start + PREDICTION_BLOCK_ROWS, n_rows)) for start in starts]
