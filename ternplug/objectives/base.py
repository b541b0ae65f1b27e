"""The one interface through which derivatives reach the learner.

Margins and derivatives are `(outputs, rows)`, always in the order of the training rows.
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
    """Derivatives that cannot be used. The stage loop adds the stage to the message."""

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
        return cls(np.empty_like(margin), np.empty_like(margin))

    def part(self, outputs: slice) -> "Derivatives":
        return Derivatives(self.gradient[outputs], self.hessian[outputs])


class Objective(ABC):
    # Whether it reads only its arguments. Users' hooks may not, so they are called only when their
    # host would call them, from one thread at a time.
    is_pure = False
    is_by_row = False  # a row's loss depends on no other row, so any rows can be taken alone
    has_full_hessian = False  # see `leaf_hessians`
    has_noisy_hessian = False  # it depends on the target, and not only on the margin
    has_plain_targets = True  # their order means something, which censoring would spoil
    is_ranking = False  # only the differences between the margins of a query count
    max_step = math.inf  # the longest Newton step that can be trusted

    @abstractmethod
    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        """Write the derivatives at `margin` into `out`."""

    def unweighted_derivatives(self, bias: Floats, targets: Targets) -> Derivatives:
        """Where every row's margin is `bias (outputs,)`."""
        unweighted = replace(targets, weights=np.ones(len(targets.weights)))
        margin = np.repeat(np.asarray(bias, np.float64)[:, None], len(unweighted.weights), axis=1)
        derivatives = Derivatives.like(margin)
        self.derive(margin, unweighted, derivatives, Workers())
        return derivatives

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """The weighted mean loss. Users' hooks have none."""
        raise NotImplementedError(f"{type(self).__name__} gives derivatives but no loss")

    def held_out_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """What a pilot or a portfolio judges a fit by."""
        return self.loss(margin, targets, workers)

    def masses(self, targets: Targets) -> Floats:
        """What each row weighs in a score or a step that does without hessians."""
        return targets.weights

    def start(self, targets: Targets) -> Floats | None:
        """A first margin, `(outputs,)`, for a loss whose best constant is a poor start."""
        return None

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        """Return the same loss, with hessians that suit errors of the size that these have."""
        return self

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return how far the loss lies above that of a model which knows every target."""
        return self.loss(margin, targets, workers)

    def leaf_hessians(
        self, margin: Floats, targets: Targets, leaf_of_row: Indices, n_leaves: int
    ) -> Floats:
        """Each leaf's full hessian, `(leaves, outputs, outputs)`, if it is not diagonal."""
        raise NotImplementedError


@dataclass(frozen=True)
class Metric:
    """A figure that is watched during training."""

    name: str
    evaluate: Callable[[Floats, Targets, Workers], float]
    higher_is_better: bool = False
    ideal: float | None = None  # if neither more nor less is better
    power: int = 0  # to which it is a weighted mean over the rows, if it is one
