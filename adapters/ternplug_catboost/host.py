"""CatBoost as a `ternplug.host.Host`. This module itself is the object that has that protocol."""

from ternplug_catboost.config.estimators import (
    HOST_NAME,
    KEY_FUNCTION,
    common_parameters,
    new_estimator,
    parameters_of,
    task_of,
    task_of_loss,
)
from ternplug_catboost.config.parameters import spellings
from ternplug_catboost.estimator.wrappers import wrapper_class
from ternplug_catboost.exchange.containers import target_of, unwrap
from ternplug_catboost.exchange.deploying import deploy
from ternplug_catboost.exchange.exporting import export
from ternplug_catboost.exchange.importing import import_model, load_native
from ternplug_catboost.exchange.records import is_of_survival, quantiles_of
from ternplug_catboost.exchange.saving import save_native
from ternplug_catboost.exchange.scoring import (
    native_input,
    native_margins,
    native_predictions,
    native_shap_values,
    native_staged_margins,
)
from ternplug_catboost.training.calls import read_fit_call
from ternplug_catboost.training.criteria import criteria
from ternplug_catboost.training.native import fit_native, native_facts
from ternplug_catboost.training.planning import plan

name = HOST_NAME
key_function = KEY_FUNCTION
model_suffixes: tuple[str, ...] = (".cbm", ".json")
export_tolerance = 1e-6
offset_replaces_bias = False
