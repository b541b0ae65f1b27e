"""The interface between a loss and the learner.

Margins and derivatives have the shape `(outputs, rows)`, and are always in the order of the
training rows. The formulas in this package write `m` for a margin, `y` for a target and `w` for a
row's weight. The gradient `g` and the hessian `h` are the first and second derivative of the loss
by `m`. A formula that does not show a weight is for a weight of 1, and is multiplied by `w`.

To add a loss that a host knows by name, follow the steps below. The real host checks every config
and scores every export, so a loss that it lacks can only come as the user's own custom objective.

1. Write it in this package, in one of two ways.
   - If a row's loss depends only on its own margin and target, add two kernels to `pointwise.py`,
     one for the derivatives and one for the loss, and a function that returns them as a
     `Pointwise`. `squared_error` is the shortest example. If the hessian vanishes on large errors,
     wrap the loss in `robust.SecantHessian`, or Newton steps will overshoot.
   - Otherwise subclass `Objective` in a module of its own, as `softmax.py` does. Implement `derive`
     and `loss`, set `is_pure = True`, and set the other attributes that apply. The remaining
     methods have defaults that suit most losses.
2. Map the host's name for the loss to it, and to its link, in the adapter's `losses/built_in.py`.
3. Test the derivatives against finite differences. For a smooth loss of single rows, one more entry
   in `LOSSES` of `tests/objectives/test_losses.py` does that.

The stage loop and the tree grower need no change, since they have no case for any loss.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets


class DerivativesError(ValueError):
    """The derivatives cannot be used. The stage loop adds the stage to the message."""

    def __init__(
        self,
        problem: str = "the gradient or the hessian is not finite; check the objective, "
        "the scale of the target and the learning rate",
    ) -> None:
        super().__init__(problem)


class Derivatives(NamedTuple):
    """The weighted loss's first derivative by each margin, and the diagonal of its second."""

    gradient: Floats
    hessian: Floats

    @classmethod
    def like(cls, margin: Floats) -> Self:
        """Return uninitialised derivatives with the shape of `margin`."""
        return cls(np.empty_like(margin), np.empty_like(margin))

    def part(self, outputs: slice) -> "Derivatives":
        """Return a view of the derivatives of some outputs."""
        return Derivatives(self.gradient[outputs], self.hessian[outputs])


class Objective(ABC):
    """A loss, with its derivatives and the facts about it that the learner needs."""

    # A pure objective reads only its arguments. A user's hook may not be pure, so it is called only
    # when its host would call it, and from one thread at a time.
    is_pure = False
    # If no row's loss depends on another row, any subset of the rows can be taken alone.
    is_by_row = False
    # An objective whose hessian couples the outputs sets this, and implements `leaf_hessians`.
    has_full_hessian = False
    # A noisy hessian depends on the target, and not only on the margin.
    has_noisy_hessian = False
    # The order of plain targets is meaningful. That of censored times is not.
    has_plain_targets = True
    # Under a ranking loss, only the differences between the margins of one query matter.
    is_ranking = False
    # A Newton step that is longer than this cannot be trusted.
    max_step = math.inf

    @abstractmethod
    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        """Write each row's weighted gradient and hessian at `margin` into `out`."""

    def unweighted_derivatives(self, bias: Floats, targets: Targets) -> Derivatives:
        """Return the derivatives if every row has the margin `bias (outputs,)` and weight 1."""
        unweighted = replace(targets, weights=np.ones(len(targets.weights)))
        margin = np.repeat(np.asarray(bias, np.float64)[:, None], len(unweighted.weights), axis=1)
        derivatives = Derivatives.like(margin)
        self.derive(margin, unweighted, derivatives, Workers())
        return derivatives

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return the weighted mean loss. A user's hook has none."""
        raise NotImplementedError(f"{type(self).__name__} gives derivatives but no loss")

    def held_out_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return the loss by which a pilot or a portfolio compares fits on held-out rows."""
        return self.loss(margin, targets, workers)

    def masses(self, targets: Targets) -> Floats:
        """Return each row's weight in a score or a step that does not use hessians."""
        return targets.weights

    def start(self, targets: Targets) -> Floats | None:
        """Return a first margin `(outputs,)`, or None if the best constant is a good start."""
        return None

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        """Return the same loss, with hessians that suit the size of the errors at `margin`."""
        return self

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return how far the loss lies above that of a model which knows every target."""
        return self.loss(margin, targets, workers)

    def leaf_hessians(
        self, margin: Floats, targets: Targets, leaf_of_row: Indices, n_leaves: int
    ) -> Floats:
        """Return each leaf's full hessian, `(leaves, outputs, outputs)`, if `has_full_hessian`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Metric:
    """A figure that is computed from the margins and the targets of a set of rows."""

    name: str
    evaluate: Callable[[Floats, Targets, Workers], float]
    higher_is_better: bool = False
    # A metric for which neither more nor less is better, such as coverage, has an ideal value.
    ideal: float | None = None
    # Raised to this power, the metric is a weighted mean over the rows, so it can be summed in
    # parts. RMSE has the power 2, and a metric that is no such mean has 0.
    power: int = 0
