"""All that an adapter may use of the core's upper layers, and what every adapter needs.

Besides this package, an adapter may import only `ternplug` itself and its `host`, `plan`, `data`,
`model`, `encoding`, `objectives`, `errors` and `arrays`. `lint-imports` enforces that rule.
"""

from ternplug.adapter_kit.mlflow_support import class_for_mlflow
from ternplug.adapter_kit.rules import Rule, main_names, spellings_in
from ternplug.boosting.convergence import check_stopping_curves
from ternplug.boosting.options import Mode, Options
from ternplug.compute.thread_count import count_threads
from ternplug.compute.workers import Workers
from ternplug.estimators.base import (
    TernaryEstimator,
    estimator_task,
    fitted_model,
    host_config,
    set_fitted_model,
)
from ternplug.estimators.fitted import FittedModel, squeezed
from ternplug.estimators.offsets import read_offset, warn_of_lacking_offset
from ternplug.estimators.partitioned import by_partition, predict_beside
from ternplug.estimators.portable import for_onnx
from ternplug.estimators.subclasses import follows_host
from ternplug.estimators.tasks import no_queries_error, queries_to_score
from ternplug.explaining.panels import margins_with
from ternplug.export.api import checked_deployment
from ternplug.export.caveats import warn_of_differences, warn_of_misread_input
from ternplug.export.exporter import Deployment
from ternplug.export.portable import write_onnx
from ternplug.fitting.api import fit, start
from ternplug.fitting.result import FitResult
from ternplug.fitting.running import RunningFit
from ternplug.reading.models import checked_import, read_start
from ternplug.reading.request import Request
from ternplug.reading.roles import GIVEN_TWICE
from ternplug.support.caching import cached_property
from ternplug.support.files import atomic_write, write_whole
from ternplug.tree.gradients import MAX_ROWS
from ternplug.tree.leaf_problem import LeafProblem
from ternplug.tree.leaves import LeafMethod, NewtonLeaves
from ternplug.tree.quantile_leaves import QuantileLeaves
from ternplug.tree.sampling import BayesianSampler, BernoulliSampler, GradientSampler, RowSampler
from ternplug.tree.settings import Arity, Growth, Penalty, Score, TreeSettings

__all__ = [  # noqa: RUF022
    # A `TrainingPlan` holds these settings of the learner.
    "Arity",
    "Growth",
    "Penalty",
    "Score",
    "TreeSettings",
    "BayesianSampler",
    "BernoulliSampler",
    "GradientSampler",
    "RowSampler",
    "LeafMethod",
    "NewtonLeaves",
    "QuantileLeaves",
    "LeafProblem",
    "MAX_ROWS",
    # These make up the table of the host's parameters.
    "Rule",
    "main_names",
    "spellings_in",
    # The host's own functions, such as `train` and `cv`, run their fits through these.
    "Mode",
    "Options",
    "Request",
    "fit",
    "start",
    "RunningFit",
    "FitResult",
    "check_stopping_curves",
    "read_start",
    # Exports and imports get their checks and warnings from these.
    "Deployment",
    "checked_deployment",
    "warn_of_differences",
    "for_onnx",
    "write_onnx",
    "warn_of_misread_input",
    "checked_import",
    "atomic_write",
    "write_whole",
    # Estimators that have the host's own methods are built on these.
    "TernaryEstimator",
    "estimator_task",
    "fitted_model",
    "host_config",
    "set_fitted_model",
    "FittedModel",
    "squeezed",
    "margins_with",
    "follows_host",
    "by_partition",
    "predict_beside",
    "no_queries_error",
    "queries_to_score",
    "read_offset",
    "warn_of_lacking_offset",
    "GIVEN_TWICE",
    "class_for_mlflow",
    # These run work on threads, and cache what it computes.
    "Workers",
    "count_threads",
    "cached_property",
]
