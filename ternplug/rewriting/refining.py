"""One pass through a model's trees with data: third branches, and a further step for each leaf.

Derivatives are taken at the whole model's margin, so a tree gains only what no other tree has
already learned, and a leaf that the rows miss keeps its value.
"""

from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import Tree
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.rewriting.candidates import CandidateFeatures
from ternplug.rewriting.cuts import noise_of
from ternplug.rewriting.encoded_table import EncodedTable
from ternplug.rewriting.widening import Widener
from ternplug.tree.leaf_problem import LeafProblem, add_leaves
from ternplug.tree.monotone import constrain_outputs
from ternplug.tree.params import TreeParams
from ternplug.tree.structure import Structure


def refine(
    ensemble: Ensemble,
    plan: TrainingPlan,
    targets: Targets,
    encoded: EncodedTable,
    offset: Floats | float,
    fixed_columns: Set[int],
) -> Ensemble:
    """Return the model with third branches where they pay, and with its leaves refitted.

    `targets`, `encoded` and the margin's `offset` belong to the rows that the plan was made for. A
    tree that splits on one of the `fixed_columns` stays as it is.
    """
    margin = encoded.margin(ensemble, offset)
    derivatives = Derivatives.like(margin)
    candidates = CandidateFeatures(encoded, plan.encoding.features)
    params = TreeParams.of(plan.tree, n_outputs=1)
    widener = Widener(encoded, candidates, params, plan.tree.max_exported_levels)
    trees = []
    with Workers(plan.n_threads) as workers:
        for old in ensemble.trees:
            if any(fixed_columns & set(split.columns) for split in old.splits):
                trees.append(old)
                continue
            plan.objective.derive(margin, targets, derivatives, workers)
            own = derivatives.part(old.outputs)
            tree, leaf_of_row = widener.widen(old, own)
            problem = LeafProblem(
                objective=plan.objective,
                targets=targets,
                margin=margin,
                given=derivatives,
                outputs=tree.outputs,
                leaf_of_row=leaf_of_row,
                structure=Structure.of(tree),
                blocks=Blocks.of(len(leaf_of_row)),
                workers=workers,
            )
            # A tree that gained a branch has stood out from noise already, so it takes a full step.
            factor = 1.0
            if tree is old:
                factor = _james_stein_factor(problem, noise_of(own), plan.tree.penalty.l2)
            if factor:
                values = _updated_values(tree, problem, plan, factor * plan.learning_rate)
                add_leaves(margin[tree.outputs], leaf_of_row, values - tree.values, workers)
                tree = replace(tree, values=values)
            trees.append(tree)
    return replace(
        ensemble, schema=encoded.table.schema, trees=tuple(trees), quantiles=plan.quantiles
    )


def _james_stein_factor(problem: LeafProblem, noise: float, l2: float) -> float:
    """Return the share of the leaves' gain that noise does not explain, to shrink their step."""
    gradient, hessian, _ = problem.sums
    inverse = np.divide(1, hessian + l2, out=np.zeros(hessian.shape), where=hessian > 0)
    gain, freedom = (gradient**2 * inverse).sum(), (hessian * inverse).sum()
    return max(1 - noise * freedom / gain, 0.0) if gain else 0.0


def _updated_values(tree: Tree, problem: LeafProblem, plan: TrainingPlan, rate: float) -> Floats:
    """Return the leaf values after a further boosting step, within the monotone constraints."""
    values = tree.values + rate * plan.leaves.values(problem)
    if not np.isfinite(values).all():
        raise DerivativesError
    orders = [_rising_branches(split, plan.tree.monotone) for split in tree.splits]
    masses = problem.sums[1] + plan.tree.penalty.l2
    return constrain_outputs(values, masses, orders, problem.structure.make_monotone)


def _rising_branches(split: Split, monotone: Mapping[int, int]) -> list[int]:
    """Return the branches that numbers can take, from the lowest value allowed to the highest.

    The list is empty unless the split is on a number with a monotone constraint.
    """
    thresholds = [c.threshold for c in split.conditions if isinstance(c, Exceeds)]
    direction = monotone.get(split.columns[0]) if thresholds else None
    if not direction:
        return []
    outcomes = (
        sum((number > threshold) << bit for bit, threshold in enumerate(thresholds))
        for number in (*sorted(thresholds), np.inf)
    )
    return list(dict.fromkeys(split.branch_of[outcome] for outcome in outcomes))[::direction]
