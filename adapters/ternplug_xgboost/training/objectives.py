"""The objective and the leaves for a config: a user's hook, a kernel of ours, or XGBoost's own."""

from collections.abc import Callable
from functools import partial

from ternplug.adapter_kit import LeafMethod, NewtonLeaves, Penalty, QuantileLeaves
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.base import Objective
from ternplug.objectives.monitor import as_read
from ternplug.objectives.several import PerOutput, per_output
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.config.resolving import ResolvedParameters
from ternplug_xgboost.losses import built_in
from ternplug_xgboost.losses.hooks import UserObjective
from ternplug_xgboost.losses.matrices import dummy_matrix
from ternplug_xgboost.training.host_objective import HostObjective
from ternplug_xgboost.training.row_sets import RowSet


def choose_loss(
    train: RowSet,
    config: CallConfig,
    resolved: ResolvedParameters,
    penalty: Penalty,
    needs_parity: bool,
) -> tuple[Objective, Callable[[Targets], Targets], LeafMethod]:
    """With what makes the objective's targets of the rows' own."""
    facts, given = train.facts, resolved.of_objective
    leaves: LeafMethod = NewtonLeaves(penalty)
    if config["objective"] is not None:
        matrix = dummy_matrix(facts) if train.matrix is None else train.matrix
        return UserObjective(config["objective"], matrix), as_read, leaves
    if (objective := built_in.own_objective(resolved.name, given, needs_parity)) is None:
        return _asking_the_host(train, resolved), as_read, leaves
    if alphas := built_in.leaf_quantiles(resolved.name, given):
        alpha = alphas if len(alphas) > 1 else alphas[0]
        leaves = QuantileLeaves(alpha, interpolates="weight" not in facts)

    scale_pos_weight = float(given.get("scale_pos_weight", 1))
    if facts["label"].ndim == 1:
        return (
            objective,
            partial(built_in.weigh_positives, scale_pos_weight=scale_pos_weight),
            leaves,
        )
    if scale_pos_weight != 1:
        objective = built_in.WeighingPositives(objective, scale_pos_weight)
    return PerOutput((objective,) * train.rows.targets.n_columns), as_read, leaves


def _asking_the_host(train: RowSet, resolved: ResolvedParameters) -> Objective:
    columns = train.facts["label"].reshape(len(train.facts["label"]), -1).T
    if len(columns) != len(resolved.start_margin):
        raise UnsupportedConfigError(
            f"objective={resolved.name!r} has several outputs here; train a model for each"
        )
    facts = (train.facts | {"label": column} for column in columns)
    return per_output([HostObjective(resolved.objective, each, resolved.seed) for each in facts])
