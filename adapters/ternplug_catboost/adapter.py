"""CatBoost as a `ternplug.host.Host`."""

from typing import Any

from ternplug.host import Host
from ternplug.model.ensemble import Ensemble
from ternplug_catboost import (
    calls,
    config,
    containers,
    criteria,
    deploying,
    exporting,
    importing,
    losses,
    native,
    parameters,
    planning,
    saving,
    wrappers,
)
from ternplug_catboost.parameters import MAIN_NAME


class CatBoostHost:
    name = "catboost"
    key_function = "city32"
    model_suffixes: tuple[str, ...] = (".cbm", ".json")
    export_tolerance = 1e-6
    offset_replaces_bias = False

    new_estimator = staticmethod(config.new_estimator)
    task_of = staticmethod(config.task_of)
    task_of_loss = staticmethod(config.task_of_parameters)
    spellings = staticmethod(parameters.spellings)
    wrapper_class = staticmethod(wrappers.wrapper_class)
    read_fit_call = staticmethod(calls.read_fit_call)
    unwrap = staticmethod(containers.unwrap)
    plan = staticmethod(planning.plan)
    criteria = staticmethod(criteria.criteria)

    export = staticmethod(exporting.export)
    deploy = staticmethod(deploying.deploy)
    import_model = staticmethod(importing.import_model)
    save_native = staticmethod(saving.save_native)
    load_native = staticmethod(importing.load_native)
    native_input = staticmethod(exporting.native_input)
    native_margins = staticmethod(exporting.native_margins)
    native_predictions = staticmethod(exporting.native_predictions)
    native_shap_values = staticmethod(exporting.native_shap_values)

    fit_native = staticmethod(native.fit_native)
    native_facts = staticmethod(native.native_facts)
    native_staged_margins = staticmethod(native.native_staged_margins)

    def is_of_survival(self, ensemble: Ensemble) -> bool:
        name, _ = losses.parse_description(ensemble.host_settings.get("loss_function", ""))
        return name in ("Cox", "SurvivalAft")

    def quantiles_of(self, ensemble: Ensemble) -> tuple[float, ...]:
        return losses.quantiles_of(ensemble.host_settings.get("loss_function", ""))

    def parameters_of(self, estimator: Any) -> dict[str, Any]:
        given = estimator.get_params(deep=False)
        if isinstance(given.get("callbacks"), str):  # a loaded model has only a placeholder
            del given["callbacks"]
        return given

    def common_parameters(
        self, estimator: Any, *, seed: int | None = None, depth: int | None = None
    ) -> dict[str, Any]:
        changes = {k: v for k, v in {"random_seed": seed, "depth": depth}.items() if v is not None}
        given = self.parameters_of(estimator)
        return {k: v for k, v in given.items() if MAIN_NAME.get(k) not in changes} | changes


HOST: Host = CatBoostHost()
