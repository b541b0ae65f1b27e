"""Several outputs, each with a loss of its own: several targets, or several quantiles of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ternplug.arrays import Floats
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective


def per_output(losses: Sequence[Objective]) -> Objective:
    """For one output and a plain target, the loss itself."""
    return losses[0] if len(losses) == 1 else PerOutput(tuple(losses))


@dataclass(frozen=True)
class PerOutput(Objective):
    """Each output meets its own target, or all meet the only one. The loss is their mean."""

    losses: tuple[Objective, ...]

    def __post_init__(self) -> None:
        for name in ("is_pure", "is_by_row", "has_noisy_hessian", "max_step"):
            object.__setattr__(self, name, getattr(self.losses[0], name))

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        for loss, output, own in self._outputs(targets):
            loss.derive(margin[output], own, out.part(output), workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        known = [each for each in self._outputs(targets) if each[2].total_weight]
        losses = [loss.loss(margin[output], own, workers) for loss, output, own in known]
        return sum(losses) / max(len(losses), 1)

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        outputs = self._outputs(targets)
        return replace(
            self, losses=tuple(loss.for_errors_at(margin[at], own) for loss, at, own in outputs)
        )

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        known = [each for each in self._outputs(targets) if each[2].total_weight]
        losses = [loss.excess_loss(margin[output], own, workers) for loss, output, own in known]
        return sum(losses) / max(len(losses), 1)

    def _outputs(self, targets: Targets) -> Iterator[tuple[Objective, slice, Targets]]:
        for output, loss in enumerate(self.losses):
            yield loss, slice(output, output + 1), targets.of_output(output)
