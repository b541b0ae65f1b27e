"""Refusing, before any work is done, a plan that could not be trained or exported."""

from ternplug.boosting.rows import TrainingSet
from ternplug.encoding.features import MAX_BINS
from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS
from ternplug.plan import TrainingPlan
from ternplug.tree.gradients import MAX_ROWS
from ternplug.tree.params import count_packs

MAX_BYTES = 32 * 2**30  # for histograms and leaves together
_BINS_PER_STATISTIC = 32
_LIKELY_STAGES = 10_000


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
    if n_bytes > MAX_BYTES:
        raise UnsupportedConfigError(
            f"{plan.n_stages:,} trees of {shape} would need about {n_bytes / 2**30:,.1f} GiB of "
            f"memory, where the limit is {MAX_BYTES >> 30} GiB; "
            "lower the depth, `levels` or the number of trees"
        )
    if tree.growth == "oblivious" and tree.exported_depth > MAX_EXPORTED_LEVELS:
        raise UnsupportedConfigError(
            f"{shape} would export as {tree.exported_depth} binary levels, where the limit "
            f"is {MAX_EXPORTED_LEVELS}; lower the depth or `levels`"
        )


def estimate_bytes(plan: TrainingPlan, n_rows: int, has_evals: bool) -> float:
    tree, encoding, n_outputs = plan.tree, plan.encoding, len(plan.bias)
    branches = 3.0 if tree.arity == 3 else 2.0
    n_leaves = branches ** (64 if tree.depth is None else min(tree.depth, 64))
    # Only nodes with rows have histograms, and a deep tree splits few of them at a time.
    n_open = min(n_leaves / branches, tree.max_leaves or n_rows, n_rows / 8)
    n_bins = sum(feature.info.n_bins for feature in encoding.features)
    n_bins += _BINS_PER_STATISTIC * len(encoding.statistics) * len(encoding.statistic_columns)
    n_packs = count_packs(tree, plan.outputs_per_tree)
    n_stored = n_leaves if tree.growth == "oblivious" else min(n_leaves, n_open * branches)
    # With an eval set to stop on, a huge number of trees only means "until it stops".
    n_stages = min(plan.n_stages, _LIKELY_STAGES) if has_evals else plan.n_stages
    return 8 * (n_open * n_bins * n_packs + n_stages * n_stored * (n_outputs + 1))
