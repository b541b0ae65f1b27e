"""Several outputs, each with a loss of its own: several targets, or several quantiles of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ternplug.arrays import Floats
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective


def per_output(losses: Sequence[Objective]) -> Objective:
    """Return one objective with a loss for each output. A single loss is returned as it is."""
    return losses[0] if len(losses) == 1 else PerOutput(tuple(losses))


@dataclass(frozen=True)
class PerOutput(Objective):
    """A loss for each output, against that output's own target or against the only target.

    Each output has the gradient and the hessian of its own loss. The whole loss is the mean over
    the outputs whose target is known for some row.
    """

    losses: tuple[Objective, ...]

    def __post_init__(self) -> None:
        for name in ("is_pure", "is_by_row", "has_noisy_hessian", "max_step"):
            object.__setattr__(self, name, getattr(self.losses[0], name))

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        for loss, output, own in self._outputs(targets):
            loss.derive(margin[output], own, out.part(output), workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        losses = [
            loss.loss(margin[output], own, workers)
            for loss, output, own in self._outputs(targets)
            if own.total_weight
        ]
        return sum(losses) / max(len(losses), 1)

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        outputs = self._outputs(targets)
        return replace(
            self, losses=tuple(loss.for_errors_at(margin[at], own) for loss, at, own in outputs)
        )

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        losses = [
            loss.excess_loss(margin[output], own, workers)
            for loss, output, own in self._outputs(targets)
            if own.total_weight
        ]
        return sum(losses) / max(len(losses), 1)

    def _outputs(self, targets: Targets) -> Iterator[tuple[Objective, slice, Targets]]:
        """Yield each output's loss, its slice of the margins, and its targets."""
        for output, loss in enumerate(self.losses):
            yield loss, slice(output, output + 1), targets.of_output(output)
