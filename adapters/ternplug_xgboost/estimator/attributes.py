"""The host's parameters as attributes of the wrapper, as XGBoost's estimators have them."""

from typing import Any

import xgboost

from ternplug.adapter_kit import TernaryEstimator, host_config
from ternplug_xgboost.exchange.records import objective_of


class HostParameters(TernaryEstimator):
    """An estimator on which `model.max_depth` reads and sets `host__max_depth`, and so on.

    Where ternplug has an option of the same name, the attribute is ternplug's.
    """

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the host's parameters that concern a booster."""
        parameters = self._config.get_xgb_params()
        if "objective" in parameters:
            parameters["objective"] = self._parameter("objective")
        return parameters

    def get_num_boosting_rounds(self) -> int:
        """Return the number of rounds that a fit may take."""
        return self._config.get_num_boosting_rounds()

    @property
    def kwargs(self) -> dict[str, Any]:
        """The host's parameters that its constructor does not list, if it was given any."""
        return dict(self._config.kwargs)

    @property
    def _config(self) -> xgboost.XGBModel:
        host = host_config(self)
        if not isinstance(host, xgboost.XGBModel):
            raise AttributeError("host is no longer an XGBoost estimator; set it to one, or fit")
        return host

    def _parameter(self, name: str) -> Any:
        value = getattr(self._config, name)
        if name == "objective" and value == "binary:logistic" and self.__sklearn_is_fitted__():
            # XGBoost changes this objective when it meets more than two classes.
            return objective_of(self.ensemble_)
        return value


def _attribute(name: str) -> property:
    """Return a property that reads and sets the host's parameter `name`."""

    def read(model: HostParameters) -> Any:
        return model._parameter(name)

    def write(model: HostParameters, value: Any) -> None:
        model.set_params(**{f"host__{name}": value})

    return property(read, write, doc=f"The host's `{name}`. A new value counts from the next fit.")


# The names come from the installed XGBoost, so that its newest parameters are there too.
for _name in xgboost.XGBModel().get_params().keys() - TernaryEstimator().get_params().keys():
    setattr(HostParameters, _name, _attribute(_name))
