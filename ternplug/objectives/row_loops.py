"""Running the kernels of a pointwise loss over all the rows, on a team of threads.

The kernels are called by address, so these loops are compiled once for all losses.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import block_of
from ternplug.compute.calls import Callee, call
from ternplug.compute.kernels import lean_kernel, subroutine, summing
from ternplug.compute.sizes import LOSS_CHUNK_ROWS
from ternplug.compute.team import Team, share_out
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives


def derive_rows(
    kernel: Callable[..., None],
    parameters: tuple[float, ...],
    margin: Floats,
    targets: Targets,
    out: Derivatives,
    workers: Workers,
) -> None:
    """Fill `out` by a derivative kernel, as `ternplug.objectives.pointwise` describes them."""
    size, team = workers.row_tasks(margin.shape[1])
    callee = _callee_of(kernel, n_arrays=5, n_parameters=len(parameters))
    for output in range(len(margin)):
        m, y, w = _inputs(margin, targets, output)
        g, h = out.gradient[output], out.hessian[output]
        _derive_all(team, size, callee, m, y, w, g, h, parameters)


def sum_losses(
    kernel: Callable[..., None],
    parameters: tuple[float, ...],
    margin: Floats,
    targets: Targets,
    workers: Workers,
) -> float:
    """Return the sum of what a loss kernel writes, over all the rows and outputs."""
    size, team = workers.row_tasks(margin.shape[1])
    callee = _callee_of(kernel, n_arrays=4, n_parameters=len(parameters))
    sums, scratch = np.empty(-(-margin.shape[1] // size)), np.empty((team.size, LOSS_CHUNK_ROWS))
    total = 0.0
    for output in range(len(margin)):
        m, y, w = _inputs(margin, targets, output)
        _sum_all(team, size, callee, m, y, w, scratch, sums, parameters)
        total += sum(sums.tolist())
    return total


@cache
def _callee_of(kernel: Callable[..., None], n_arrays: int, n_parameters: int) -> Callee:
    return Callee(kernel, *[np.empty(0)] * n_arrays, *[0.0] * n_parameters)


def _inputs(margin: Floats, targets: Targets, output: int) -> tuple[Floats, Floats, Floats]:
    """Return the `m`, `y` and `w` of one output."""
    y = targets.values if len(margin) == 1 else targets.values == output
    return (
        np.ascontiguousarray(margin[output]),
        np.ascontiguousarray(y, float),
        targets.short_weights,
    )


@lean_kernel
def _derive_all(
    team: Team, size: int, kernel: Callee, m: Floats, y: Floats, w: Floats, g: Floats, h: Floats,
    parameters: tuple[float, ...],
) -> None:  # fmt: skip
    """Run a loss's derivative `kernel` on each block of `size` rows."""
    share_out(team, -(-len(m) // size), _derive_block, (size, kernel, m, y, w, g, h, parameters))


@subroutine
def _derive_block(
    block: int, _thread: int, size: int, kernel: Callee, m: Floats, y: Floats, w: Floats, g: Floats,
    h: Floats, parameters: tuple[float, ...],
) -> None:  # fmt: skip
    rows = slice(block * size, (block + 1) * size)
    weights = block_of(w, block * size, len(m[rows]))
    call(kernel, (m[rows], y[rows], weights, g[rows], h[rows], *parameters))


@lean_kernel
def _sum_all(
    team: Team, size: int, kernel: Callee, m: Floats, y: Floats, w: Floats, scratch: Floats,
    sums: Floats, parameters: tuple[float, ...],
) -> None:  # fmt: skip
    """Fill `sums (blocks,)` with the sum of a loss's `kernel` over each block of `size` rows.

    Each thread has the kernel write into its own row of `scratch (threads, rows)`.
    """
    share_out(team, len(sums), _sum_block, (size, kernel, m, y, w, scratch, sums, parameters))


@summing
def _sum_block(
    block: int, thread: int, size: int, kernel: Callee, m: Floats, y: Floats, w: Floats,
    scratch: Floats, sums: Floats, parameters: tuple[float, ...],
) -> None:  # fmt: skip
    total, stop = 0.0, min((block + 1) * size, len(m))
    for first in range(block * size, stop, scratch.shape[1]):
        losses = scratch[thread, : stop - first]
        rows = slice(first, first + len(losses))
        call(kernel, (m[rows], y[rows], block_of(w, first, len(losses)), losses, *parameters))
        for row in range(len(losses)):
            total += losses[row]
    sums[block] = total
