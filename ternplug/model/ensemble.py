"""The one model type: what prediction, saving, export, import and plots all read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.data.table import Schema
from ternplug.model.conditions import Split
from ternplug.model.trees import Tree

Task = Literal["classification", "regression", "ranking"]
# From margins to predictions. "logistic" on several outputs is one class against all, where
# "multilabel" makes each output a yes or no. "normal" gives a mean and a variance.
Link = Literal["identity", "logistic", "softmax", "exp", "multilabel", "normal", "ranking"]

# A ternary level exports as two binary ones, and each doubles an oblivious tree's size.
MAX_EXPORTED_LEVELS = 16


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A row's margin is `bias` plus its leaf's values in every tree."""

    schema: Schema
    trees: tuple[Tree, ...]
    bias: Floats  # (outputs,)
    link: Link
    host: str  # the adapter that exports it
    # Plain JSON data that only that adapter reads, such as the host's name for the loss.
    host_settings: Mapping[str, Any] = field(default_factory=dict)
    classes: NDArray[Any] | None = None  # the label of each class; None if a row has no one class
    trees_per_stage: int = 1
    class_threshold: float = 0.5  # of two classes, the probability above which the second is given
    quantiles: tuple[float, ...] = ()  # each output's, if predictions are sorted into their order
    # Whether it was trained on top of an offset, which scoring then needs too. A host's own model
    # does not say.
    has_offset: bool | None = None
    offset_column: str | None = None  # where rows to score have it, if it was given by name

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
        for tree in self.trees:
            yield from tree.splits

    def as_grown(self) -> Self:
        """Return the model that training grew, for describing it: see `Tree.as_grown`."""
        return replace(self, trees=tuple(tree.as_grown() for tree in self.trees))

    def by_output(self) -> Self:
        """The same model, with a tree for each output in place of one that serves several."""
        trees = tuple(
            replace(tree, values=values[:, None].copy(), gains=tree.gains / width, first_output=at)
            for tree in self.trees
            for width in [tree.values.shape[1]]
            for at, values in enumerate(tree.values.T, tree.first_output)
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
        """The stages from `first_stage` up to `n_stages`, with the bias."""
        width = self.trees_per_stage
        return replace(self, trees=self.trees[first_stage * width : n_stages * width])
