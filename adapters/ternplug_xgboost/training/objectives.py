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
    """Return the objective, the function that prepares its targets, and the method for leaves."""
    info, given = train.info, resolved.objective_params
    leaves: LeafMethod = NewtonLeaves(penalty)
    if config["objective"] is not None:
        matrix = dummy_matrix(info) if train.matrix is None else train.matrix
        return UserObjective(config["objective"], matrix), as_read, leaves
    objective = built_in.own_objective(resolved.name, given, needs_parity)
    if objective is None:
        return _host_objective(train, resolved), as_read, leaves
    if alphas := built_in.leaf_quantiles(resolved.name, given):
        alpha = alphas if len(alphas) > 1 else alphas[0]
        leaves = QuantileLeaves(alpha, interpolates="weight" not in info)

    scale_pos_weight = float(given.get("scale_pos_weight", 1))
    if info["label"].ndim == 1:
        prepare = partial(built_in.weigh_positives, scale_pos_weight=scale_pos_weight)
        return objective, prepare, leaves
    if scale_pos_weight != 1:
        objective = built_in.PositiveWeightedLoss(objective, scale_pos_weight)
    return PerOutput((objective,) * train.rows.targets.n_columns), as_read, leaves


def _host_objective(train: RowSet, resolved: ResolvedParameters) -> Objective:
    """Return an objective that gets the derivatives of each target from XGBoost."""
    columns = train.info["label"].reshape(len(train.info["label"]), -1).T
    if len(columns) != len(resolved.start_margin):
        raise UnsupportedConfigError(
            f"objective={resolved.name!r} has several outputs here; train a model for each"
        )
    by_target = (train.info | {"label": column} for column in columns)
    return per_output(
        [HostObjective(resolved.objective, each, resolved.seed) for each in by_target]
    )
