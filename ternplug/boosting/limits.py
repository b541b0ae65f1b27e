"""Checks that refuse, before any work is done, a plan that could not be trained or exported."""

from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.tuning import (
    ESTIMATED_BINS_PER_STATISTIC,
    ESTIMATED_ROWS_PER_OPEN_NODE,
    MAX_LIKELY_STAGES,
    MAX_PLAN_BYTES,
)
from ternplug.encoding.features import MAX_BINS
from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS
from ternplug.plan import TrainingPlan
from ternplug.tree.gradients import MAX_ROWS
from ternplug.tree.params import count_packs


def check_limits(
    plan: TrainingPlan, train: TrainingSet, *, given_depth: int | None, has_evals: bool
) -> None:
    """Raise if the plan is too large. `given_depth` is the user's, before any change of arity."""
    tree, n_rows, schema = plan.tree, train.n_rows, train.rows.table.schema
    if n_rows >= MAX_ROWS:
        raise ValueError(f"{n_rows:,} rows are too many; the limit is {MAX_ROWS - 1:,}")
    for feature in plan.encoding.features:
        if feature.info.n_bins > MAX_BINS:
            raise UnsupportedConfigError(
                f"column {schema.columns[feature.column].name!r} needs {feature.info.n_bins:,} "
                f"bins and the limit is {MAX_BINS:,}; ask for fewer borders or, for categories, "
                "use mode='fast'"
            )
    n_bytes = estimate_bytes(plan, n_rows, has_evals)
    shape = f"depth {given_depth or 'without limit'} at arity {tree.arity}"
    if n_bytes > MAX_PLAN_BYTES:
        raise UnsupportedConfigError(
            f"{plan.n_stages:,} trees of {shape} would need about {n_bytes / 2**30:,.1f} GiB of "
            f"memory, where the limit is {MAX_PLAN_BYTES >> 30} GiB; "
            "lower the depth, `levels` or the number of trees"
        )
    if tree.growth == "oblivious" and tree.exported_depth > MAX_EXPORTED_LEVELS:
        raise UnsupportedConfigError(
            f"{shape} would export as {tree.exported_depth} binary levels, where the limit "
            f"is {MAX_EXPORTED_LEVELS}; lower the depth or `levels`"
        )


def estimate_bytes(plan: TrainingPlan, n_rows: int, has_evals: bool) -> float:
    """Return roughly how much memory one tree's histograms and all the trees' leaves need."""
    tree, encoding, n_outputs = plan.tree, plan.encoding, len(plan.bias)
    branches = 3.0 if tree.arity == 3 else 2.0
    # A depth of 64 stands for any greater one, and keeps the power finite.
    n_leaves = branches ** (64 if tree.depth is None else min(tree.depth, 64))
    # Only nodes with rows have histograms, and a deep tree splits few of them at a time.
    max_open = n_rows / ESTIMATED_ROWS_PER_OPEN_NODE
    n_open = min(n_leaves / branches, tree.max_leaves or n_rows, max_open)
    n_bins = sum(feature.info.n_bins for feature in encoding.features)
    n_statistics = len(encoding.statistics) * len(encoding.statistic_columns)
    n_bins += ESTIMATED_BINS_PER_STATISTIC * n_statistics
    n_packs = count_packs(tree, plan.outputs_per_tree)
    n_stored = n_leaves if tree.growth == "oblivious" else min(n_leaves, n_open * branches)
    n_stages = min(plan.n_stages, MAX_LIKELY_STAGES) if has_evals else plan.n_stages
    # Each number takes eight bytes, and a leaf holds its cover beside its values.
    return 8 * (n_open * n_bins * n_packs + n_stages * n_stored * (n_outputs + 1))
