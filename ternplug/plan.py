"""Resolved settings: all that the learner knows of a host's config.

An adapter describes the host's own method, with binary trees and nothing of ours. Where hosts
differ, the plan carries the difference as a value or a small strategy.
`ternplug.boosting.options` then applies the arity, the depth rule and the mode.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from ternplug.arrays import Floats
from ternplug.compute.thread_count import count_threads
from ternplug.data.table import Targets
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.ensemble import Ensemble, Link
from ternplug.objectives.base import Objective
from ternplug.objectives.monitor import Monitor, as_read
from ternplug.tree.grower import GrowthSettings
from ternplug.tree.leaves import LeafMethod
from ternplug.tree.sampling import RowSampler
from ternplug.tree.settings import TreeSettings

Treatment = Literal["honoured", "approximated", "without effect", "refused", "chosen"]

# A choice is a part of the host's method that the fast mode improves on, or that a portfolio
# varies, unless the user has set it or the loss needs it.
Choice = Literal[
    "learning rate",
    "stages",
    "score",
    "noise",
    "l2",
    "leaf steps",
    "sample",
    "statistics",
    "combinations",
    "permutations",
    "size penalty",
    "one-hot",
    "sets",
    "start",
    "depth",
    "growth",
    "column sample",
    "borders",
    "decay",
    "longest step",
    "early stopping",
]


class Setting(NamedTuple):
    """A parameter that the user gave the host and what became of it, or a value that we chose."""

    name: str
    value: Any
    treatment: Treatment
    note: str = ""


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """The settings of one fit. Nothing changes a plan, so any number of fits may share it."""

    objective: Objective
    link: Link
    bias: Floats  # (outputs,)
    n_stages: int
    learning_rate: float
    encoding: EncodingSettings
    tree: TreeSettings
    leaves: LeafMethod
    # `new_monitor` makes the monitor of one fit, from the training targets after `prepare`.
    new_monitor: Callable[[Targets], Monitor]
    host: str
    # `prepare` turns any rows' targets into those that the objective reads, as by applying class
    # weights.
    prepare: Callable[[Targets], Targets] = as_read
    sampler: RowSampler | None = None
    # Each stage first shrinks the earlier ones, by the decay times its learning rate.
    decay: float = 0.0
    # A stage has either a tree for each output, or one tree whose leaves are vectors.
    tree_per_output: bool = False
    # Each output has a quantile, if the loss is of several quantiles.
    quantiles: tuple[float, ...] = ()
    sorts_quantiles: bool = False
    cover: Literal["weight", "hessian"] = "weight"
    # If there is a model to continue, `bias` is added to that model's own bias.
    start: Ensemble | None = None
    seed: int = 0
    # None leaves the number of threads to the machine.
    max_threads: int | None = 1
    # The user has made these choices, so we leave them alone.
    chosen: frozenset[Choice] = frozenset()
    settings: tuple[Setting, ...] = ()
    # These parameters, as "name=value", keep binary reference mode from matching the host exactly.
    parity_obstacles: tuple[str, ...] = ()
    # `spell` returns the host's parameters and values that express a choice of ours. There may be
    # none. A value of None stands for a method that no value of the host's describes.
    spell: Callable[[Choice, Any], Mapping[str, Any]] = lambda _choice, _value: {}
    # `describe` returns the model's `host_settings`, from the plan as it was trained and
    # `Monitor.attributes`.
    describe: Callable[["TrainingPlan", Mapping[str, str]], Mapping[str, Any]] = lambda *_: {}

    @property
    def n_threads(self) -> int:
        return count_threads(self.max_threads)

    @property
    def outputs_per_tree(self) -> int:
        return 1 if self.tree_per_output else len(self.bias)

    @property
    def growth(self) -> GrowthSettings:
        return GrowthSettings(self.outputs_per_tree, self.tree, self.sampler, self.encoding)

    @property
    def whole_bias(self) -> Floats:
        """The sum of `bias` and the bias of the model to continue."""
        return self.bias if self.start is None else self.bias + self.start.bias

    def with_choice(self, choice: Choice, value: Any, reason: str) -> Self:
        """Return the plan with this choice in `settings`, unless the user's config has made it."""
        parameters = {} if choice in self.chosen else self.spell(choice, value)
        kept = (s for s in self.settings if not (s.treatment == "chosen" and s.name in parameters))
        new = (Setting(name, spelt, "chosen", reason) for name, spelt in parameters.items())
        return replace(self, settings=(*kept, *new))
