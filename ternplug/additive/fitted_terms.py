"""A sum of terms on its training rows, and the steps that polish it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ternplug.additive.merging import CellSums, cell_sums, compacted
from ternplug.additive.shapes import shaped
from ternplug.additive.tuning import MERGE_PRICE, MISSING_PRIOR_ROWS
from ternplug.arrays import Floats
from ternplug.boosting.options import Shape
from ternplug.boosting.rows import TrainingSet, start_margin
from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.model.bands import NumberBands
from ternplug.model.terms import Term
from ternplug.objectives.base import Derivatives
from ternplug.plan import TrainingPlan
from ternplug.support.caching import cached_property
from ternplug.tree.leaf_problem import LeafProblem
from ternplug.tree.quantile_leaves import QuantileLeaves
from ternplug.tree.state import SPLIT
from ternplug.tree.structure import ObliviousStructure


class FittedTerms:
    """Terms, their constant, and the margins that they give the rows."""

    def __init__(
        self,
        terms: Sequence[Term],
        plan: TrainingPlan,
        train: TrainingSet,
        shapes: Mapping[int, Shape],
    ) -> None:
        """Any term without axes is a constant."""
        self.plan, self.train, self.shapes = plan, train, shapes
        self.constant = sum(float(term.effects) for term in terms if not term.axes)
        self.terms = [term for term in terms if term.axes]
        self.margin = start_margin(plan, train.rows) + self.constant
        for term in self.terms:
            self.margin += term.of(train.rows.table)

    def of_terms(self, terms: Sequence[Term], constant: float) -> Self:
        """Return other terms on the same rows."""
        whole = [Term((), np.array(constant)), *terms]
        return type(self)(whole, self.plan, self.train, self.shapes)

    @cached_property
    def derivatives(self) -> Derivatives:
        """The derivatives `(rows,)` at the margins as they were when first asked."""
        found = Derivatives.like(self.margin)
        self.plan.objective.derive(self.margin, self.train.targets, found, Workers())
        floor = 1e-6 * np.abs(found.hessian).mean() * (self.train.targets.weights > 0)
        return Derivatives(found.gradient[0], np.maximum(found.hessian[0], floor))

    @cached_property
    def noise(self) -> float:
        """What a useless band gains by chance, as a mass times a squared effect."""
        (gradient, hessian), targets = self.derivatives, self.train.targets
        if isinstance(self.plan.leaves, QuantileLeaves):  # Its gradient knows no scale.
            return float(
                np.average(np.abs(targets.values - self.margin[0]), weights=hessian) ** 2
                * hessian.mean()
            )
        return float(gradient @ gradient / hessian.sum())

    def sums_of(self, term: Term) -> CellSums:
        return cell_sums(term, term.cells(self.train.rows.table), self.derivatives.hessian)

    def compacted(self) -> Self:
        """Return nearly the same model in fewer bands, with the shapes that were asked for."""
        terms = []
        for term in self.terms:
            sums = self.sums_of(term)
            effects = shaped(term, sums.masses, self.shapes).effects
            sums = sums._replace(moments=sums.masses * effects)
            terms.append(compacted(term, sums, MERGE_PRICE * self.noise))
        return self.of_terms(terms, self.constant)

    def fit_missing_bands(self) -> None:
        """Move each number's missing band towards its own best effect, as far as its rows allow."""
        for number, term in enumerate(self.terms):
            axis = term.axes[0]
            had_missing = self.train.rows.table.schema.columns[axis.column].had_missing
            if len(term.axes) == 1 and isinstance(axis, NumberBands) and had_missing:
                n_rows, shares = self.sums_of(term).n_rows[-1], np.zeros(axis.n_bands)
                shares[-1] = n_rows / (n_rows + MISSING_PRIOR_ROWS)
                self.step(number, shares)

    def step(self, number: int, shares: Floats | float = 1.0) -> None:
        """Fit one term's cells as the learner fits leaves, and take these shares of the step."""
        term, table = self.terms[number], self.train.rows.table
        cells = term.cells(table)
        problem = LeafProblem(
            objective=self.plan.objective,
            targets=self.train.targets,
            margin=self.margin,
            given=None,
            outputs=slice(0, 1),
            leaf_of_row=cells.astype(np.uint32),
            structure=ObliviousStructure(
                np.empty(0, SPLIT), np.empty(0, np.uint8), term.effects.size
            ),
            blocks=Blocks.of(table.n_rows),
            workers=Workers(),
        )
        step = shares * self.plan.leaves.values(problem).reshape(term.effects.shape)
        moved = replace(term, effects=term.effects + step)
        self.terms[number] = moved = shaped(moved, problem.sums[1, :, 0], self.shapes)
        self.margin += (moved.effects - term.effects).ravel()[cells]

    def loss_on(self, rows: TrainingSet) -> float:
        """Return the loss on other rows, above that of a model which knows their targets."""
        whole = [Term((), np.array(self.constant)), *self.terms]
        margin = FittedTerms(whole, self.plan, rows, self.shapes).margin
        return self.plan.objective.excess_loss(margin, rows.targets, Workers())
