"""XGBoost as a `ternplug.host.Host`."""

from ternplug.host import Host
from ternplug_xgboost import (
    calls,
    codebook,
    config,
    containers,
    criteria,
    deploying,
    estimators,
    importing,
    loading,
    native,
    records,
    wrappers,
)
from ternplug_xgboost import export as exporting


class XGBoostHost:
    name = estimators.HOST_NAME
    key_function = estimators.KEY_FUNCTION
    model_suffixes: tuple[str, ...] = loading.MODEL_SUFFIXES
    export_tolerance = 1e-5  # XGBoost adds leaves in float32
    offset_replaces_bias = True

    new_estimator = staticmethod(estimators.new_estimator)
    task_of = staticmethod(estimators.task_of)
    task_of_loss = staticmethod(estimators.task_of_loss)
    parameters_of = staticmethod(estimators.parameters_of)
    common_parameters = staticmethod(estimators.common_parameters)
    spellings = staticmethod(estimators.spellings)
    wrapper_class = staticmethod(wrappers.wrapper_class)
    read_fit_call = staticmethod(calls.read_fit_call)
    unwrap = staticmethod(containers.unwrap)
    plan = staticmethod(config.plan)
    criteria = staticmethod(criteria.criteria)

    export = staticmethod(exporting.export)
    deploy = staticmethod(deploying.deploy)
    import_model = staticmethod(importing.import_model)
    is_of_survival = staticmethod(records.is_of_survival)
    quantiles_of = staticmethod(records.quantiles_of)
    load_native = staticmethod(loading.load_native)
    save_native = staticmethod(loading.save_native)
    native_input = staticmethod(codebook.native_input)
    native_margins = staticmethod(native.native_margins)
    native_predictions = staticmethod(native.native_predictions)
    native_staged_margins = staticmethod(native.native_staged_margins)
    native_shap_values = staticmethod(native.native_shap_values)
    native_facts = staticmethod(native.native_facts)
    fit_native = staticmethod(native.fit_native)


HOST: Host = XGBoostHost()
