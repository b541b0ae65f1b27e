"""The one type of model, which prediction, saving, export, import and plots all read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.data.schema import Schema
from ternplug.model.conditions import Condition, Split
from ternplug.model.profiles import Profile
from ternplug.model.trees import Tree

Task = Literal["classification", "regression", "ranking"]
# A link turns margins into predictions. "logistic" on several outputs is one class against all,
# whereas "multilabel" makes each output a yes or no. "normal" gives a mean and a variance.
Link = Literal["identity", "logistic", "softmax", "exp", "multilabel", "normal", "ranking"]

# CatBoost allows this many levels. A ternary level exports as two binary ones, and each doubles an
# oblivious tree's size.
MAX_EXPORTED_LEVELS = 16


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A trained model. A row's margin is `bias` plus the values of its leaf in every tree."""

    schema: Schema
    trees: tuple[Tree, ...]
    bias: Floats  # (outputs,)
    link: Link
    # The adapter of this name exports the model.
    host: str
    # Only that adapter reads these settings. They are plain JSON, such as the host's name for the
    # loss.
    host_settings: Mapping[str, Any] = field(default_factory=dict)
    # Each class has a label. There are none if a row does not belong to exactly one class.
    classes: NDArray[Any] | None = None
    trees_per_stage: int = 1
    # Of two classes, the second is predicted if its probability is above this threshold.
    class_threshold: float = 0.5
    # Each output has a quantile if predictions are to be sorted into their order.
    quantiles: tuple[float, ...] = ()
    # A model that was trained on top of an offset needs one for scoring too. A host's own model
    # does not say whether it was, and has None.
    has_offset: bool | None = None
    # If the offset was given by name, rows to score have it in this column.
    offset_column: str | None = None
    # A model that ternplug trained knows how its training rows were spread.
    profiles: tuple[Profile, ...] = ()

    @property
    def task(self) -> Task:
        if self.classes is not None or self.link == "multilabel":
            return "classification"
        return "ranking" if self.link == "ranking" else "regression"

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    @property
    def n_stages(self) -> int:
        return len(self.trees) // self.trees_per_stage

    @property
    def ternary_share(self) -> float:
        """The share of splits that are three-way."""
        ternary = [split.n_branches == 3 for split in self.as_grown().splits()]
        return sum(ternary) / max(len(ternary), 1)

    def splits(self) -> Iterator[Split]:
        """Yield the splits of all the trees, in order."""
        for tree in self.trees:
            yield from tree.splits

    def conditions(self) -> list[Condition]:
        """Return the distinct conditions of all the splits, in the order of their first use."""
        return list(dict.fromkeys(c for split in self.splits() for c in split.conditions))

    def as_grown(self) -> Self:
        """Return the model that training grew, for describing it: see `Tree.as_grown`."""
        return replace(self, trees=tuple(tree.as_grown() for tree in self.trees))

    def by_output(self) -> Self:
        """Return the same model, with each tree of several outputs cut into a tree for each."""
        trees = tuple(
            replace(
                tree,
                values=values[:, None].copy(),
                gains=tree.gains / tree.values.shape[1],
                first_output=output,
            )
            for tree in self.trees
            for output, values in enumerate(tree.values.T, tree.first_output)
        )
        return replace(self, trees=trees, trees_per_stage=self.n_outputs)

    def with_bias_in_trees(self) -> Self:
        """Return the same model with its bias in the first stage's leaves, if it has a stage."""
        if not self.trees:
            return self
        first, later = self.trees[: self.trees_per_stage], self.trees[self.trees_per_stage :]
        moved = (replace(tree, values=tree.values + self.bias[tree.outputs]) for tree in first)
        return replace(self, trees=(*moved, *later), bias=np.zeros_like(self.bias))

    def truncated(self, n_stages: int, first_stage: int = 0) -> Self:
        """Return the model of the stages from `first_stage` up to `n_stages`, with the bias."""
        width = self.trees_per_stage
        return replace(self, trees=self.trees[first_stage * width : n_stages * width])
