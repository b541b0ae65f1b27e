"""A loss on some of the training rows, even if it is a user's hook."""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.ranking_metrics import Ndcg
from ternplug.objectives.tuning import HOOK_QUADRATURE_POINTS


def on_rows(objective: Objective, targets: Targets, rows: Ints, bias: Floats) -> Objective:
    """Return the objective for the rows at these positions among all the `targets`."""
    return objective if objective.is_pure else _HookOnRows(objective, targets, rows, bias[:, None])


@dataclass(frozen=True, eq=False)
class _HookOnRows(Objective):
    """A user's hook, restricted to some of the rows.

    A hook may hold data for every row, so it is called for all of them, with the other rows at the
    bias.
    """

    hook: Objective
    all_targets: Targets
    rows: Ints
    bias: Floats  # (outputs, 1)

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        whole = self.bias.repeat(len(self.all_targets.weights), axis=1).astype(np.float64)
        whole[:, self.rows] = margin
        derivatives = Derivatives.like(whole)
        self.hook.derive(whole, self.all_targets, derivatives, workers)
        for part, of_all in zip(out, derivatives, strict=True):
            part[:] = of_all[:, self.rows]

    def held_out_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        if self.hook.is_ranking:  # A ranking hook's gradients may belong to no loss.
            return 1.0 - Ndcg()(margin, targets, workers)
        return self.loss(margin, targets, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return the mean loss, less that at the bias.

        A hook gives no loss, so its gradient is integrated along the line from the bias to
        `margin`.
        """
        step = margin - self.bias
        out = Derivatives.like(margin)
        points, weights = np.polynomial.legendre.leggauss(HOOK_QUADRATURE_POINTS)
        total = 0.0
        for point, weight in zip(points, weights, strict=True):
            self.derive(self.bias + (point + 1) / 2 * step, targets, out, workers)
            total += weight / 2 * float(np.einsum("ij,ij", out.gradient, step))
        return total / targets.total_weight
