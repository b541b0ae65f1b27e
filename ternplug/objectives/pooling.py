"""A mean over rows as sums by block, which can be added wherever the blocks are."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import Blocks, PartialSum
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Metric


def by_block(margin: Floats, targets: Targets, blocks: Blocks) -> Iterator[tuple[Floats, Targets]]:
    parts = targets.derived(_cutter(blocks.size))
    return zip(
        (np.ascontiguousarray(margin[:, rows]) for rows in blocks.slices), parts, strict=True
    )


def sum_metric(
    metric: Metric, margin: Floats, targets: Targets, blocks: Blocks, workers: Workers
) -> list[PartialSum]:
    """Of the rows' weighted terms, and of their weights. The metric must have a `power`."""

    def sums(block: tuple[Floats, Targets]) -> Floats:
        weight = block[1].total_weight
        mean = metric.evaluate(*block, Workers()) ** metric.power if weight else 0.0
        return np.array([weight * mean, weight])

    return blocks.partial_sums(workers.map(sums, list(by_block(margin, targets, blocks))))


def pooled(metric: Metric, sums: Floats) -> float:
    """The metric, from the total of `sum_metric`."""
    return float(sums[0] / sums[1]) ** (1 / metric.power)


@cache
def _cutter(size: int) -> Callable[[Targets], list[Targets]]:
    """The same function each time, so that the targets keep its result."""
    return lambda targets: [
        targets.take(slice(row, row + size)) for row in range(0, len(targets.weights), size)
    ]
