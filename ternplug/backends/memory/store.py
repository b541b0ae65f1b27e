"""The rows of a fit as bins in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from ternplug.arrays import Ints
from ternplug.backends.memory.grower import MemoryGrower
from ternplug.backends.memory.margins import MemoryMargins, training_margins
from ternplug.boosting.rows import FitRows, TrainingSet, generators, start_margin
from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.encoder import Encoding, encode
from ternplug.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class MemoryStore:
    """A `RowStore` that nothing changes, so that any number of fits may share it."""

    train: TrainingSet
    encoding: Encoding
    evals: list[tuple[Dataset, BinnedRows]]
    # If there is such a function, `split` calls it, and does not reuse these bins.
    encode_split: Callable[[Ints, Ints], Self] | None = None
    can_omit_rows: ClassVar[bool] = True

    @classmethod
    def of(
        cls, plan: TrainingPlan, train: TrainingSet, evals: Sequence[Dataset], workers: Workers
    ) -> Self:
        """Fit the plan's encoding on the training rows, and bin them and the eval sets."""
        rng, _ = generators(plan)
        encoding = encode(plan.encoding, train.rows, rng, workers)
        return cls(train, encoding, [(rows, encoding.bin(rows.table, workers)) for rows in evals])

    def splitting_anew(self, plan: TrainingPlan, workers: Workers) -> Self:
        """Return a store whose splits fit their statistics on their own training rows alone.

        In the bins that are here, rows have read the labels of later ones. A split that holds out
        the latest rows could then not tell how well they are forecast.
        """
        return replace(self, encode_split=partial(self._encode_split, plan, workers))

    def _encode_split(
        self, plan: TrainingPlan, workers: Workers, trained: Ints, held_out: Ints
    ) -> Self:
        plan = replace(plan, encoding=plan.encoding.take(trained))
        return self.of(plan, self.train.take(trained), [self.train.rows.take(held_out)], workers)

    def split(self, trained: Ints, held_out: Ints) -> Self:
        if self.encode_split is not None:
            return self.encode_split(trained, held_out)
        views = self.encoding.permutations
        bins = views[0].take(trained)  # The permutations differ only in `location`.
        taken = [replace(bins, location=view.location) for view in views]
        # Only a model to continue would read the columns again, and it gets no held-out rows.
        rows = self.train.rows
        train = replace(self.train, rows=replace(rows, table=replace(rows.table, columns=())))
        return type(self)(
            train=train.take(trained),
            encoding=replace(self.encoding, permutations=taken, groups=None),
            evals=[(train.rows.take(held_out), views[-1].take(held_out))],
        )

    def begin(self, plan: TrainingPlan, rng: np.random.Generator, workers: Workers) -> FitRows:
        permutations, derivatives = training_margins(
            permutations=self.encoding.permutations,
            start=start_margin(plan, self.train.rows),
            objective=plan.objective,
            targets=self.train.targets,
            blocks=Blocks.of(self.train.n_rows),
            workers=workers,
        )
        grower = MemoryGrower(
            features=self.encoding.features,
            settings=plan.growth,
            permutations=self.encoding.permutations,
            derivatives=derivatives,
            weights=plan.objective.masses(self.train.targets),
            rng=rng,
            workers=workers,
        )
        evals = [
            MemoryMargins(bins, start_margin(plan, rows), workers) for rows, bins in self.evals
        ]
        return FitRows(grower, grower.search.features, permutations, evals, workers)
