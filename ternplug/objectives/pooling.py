"""Metrics as sums over blocks of rows, which can be added up wherever the blocks are kept."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import Blocks, PartialSum
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Metric


def by_block(margin: Floats, targets: Targets, blocks: Blocks) -> Iterator[tuple[Floats, Targets]]:
    """Return the margins and the targets of each block of rows in turn."""
    parts = targets.derived(_block_splitter(blocks.size))
    return zip(
        (np.ascontiguousarray(margin[:, rows]) for rows in blocks.slices), parts, strict=True
    )


def sum_metric(
    metric: Metric, margin: Floats, targets: Targets, blocks: Blocks, workers: Workers
) -> list[PartialSum]:
    """Return the partial sums of the rows' weighted terms of a metric, and of their weights.

    The metric must have a `power`.
    """

    def sums(block: tuple[Floats, Targets]) -> Floats:
        block_margin, block_targets = block
        weight = block_targets.total_weight
        if weight:
            mean = metric.evaluate(block_margin, block_targets, Workers()) ** metric.power
        else:
            mean = 0.0
        return np.array([weight * mean, weight])

    return blocks.partial_sums(np.array(workers.map(sums, [*by_block(margin, targets, blocks)])))


def pooled(metric: Metric, sums: Floats) -> float:
    """Return the metric's value, given the total of the sums from `sum_metric`."""
    return float(sums[0] / sums[1]) ** (1 / metric.power)


@cache
def _block_splitter(size: int) -> Callable[[Targets], list[Targets]]:
    """Return a function that cuts targets into blocks of `size` rows.

    It is the same function on each call, so that `Targets.derived` can cache its result.
    """
    return lambda targets: [
        targets.take(slice(row, row + size)) for row in range(0, len(targets.weights), size)
    ]
