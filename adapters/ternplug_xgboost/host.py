"""XGBoost as a `ternplug.host.Host`. This module itself is the object that has that protocol."""

from ternplug_xgboost import tuning
from ternplug_xgboost.config.estimators import (
    HOST_NAME,
    KEY_FUNCTION,
    common_parameters,
    new_estimator,
    parameters_of,
    task_of,
    task_of_loss,
)
from ternplug_xgboost.config.parameters import spellings
from ternplug_xgboost.estimator.wrappers import wrapper_class
from ternplug_xgboost.exchange.codebook import native_input
from ternplug_xgboost.exchange.containers import target_of, unwrap
from ternplug_xgboost.exchange.deploying import deploy
from ternplug_xgboost.exchange.exporting import export
from ternplug_xgboost.exchange.importing import import_model
from ternplug_xgboost.exchange.records import is_of_survival, quantiles_of
from ternplug_xgboost.exchange.saving import MODEL_SUFFIXES, load_native, save_native
from ternplug_xgboost.exchange.scoring import (
    native_margins,
    native_predictions,
    native_shap_values,
    native_staged_margins,
)
from ternplug_xgboost.training.calls import read_fit_call
from ternplug_xgboost.training.criteria import criteria
from ternplug_xgboost.training.native import fit_native, native_facts
from ternplug_xgboost.training.planning import plan
from ternplug_xgboost.tuning import EXPORT_TOLERANCE

name = HOST_NAME
key_function = KEY_FUNCTION
model_suffixes: tuple[str, ...] = MODEL_SUFFIXES
export_tolerance = EXPORT_TOLERANCE
offset_replaces_bias = True
