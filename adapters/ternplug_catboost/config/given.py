"""The parameters that a user gave, each under its main name and with its treatment."""

import json
from collections.abc import Mapping, Sized
from difflib import get_close_matches
from typing import Any

import numpy as np
from catboost.metrics import BuiltinMetric
from numpy.typing import NDArray

from ternplug.adapter_kit import Rule
from ternplug.data.columns import some_of
from ternplug.data.labels import label_of
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.plan import Choice, Setting
from ternplug_catboost.config.parameters import MAIN_NAME, RULE_OF


class GivenParameters:
    """The parameters that were given. They are read by their main names, as a CPU takes them.

    `given` holds them as the user wrote them, and `settings` says how each is treated. By main
    name, `spelling` holds the user's name for each, and `values` the plain value that is trained.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = {name: value for name, value in given.items() if _is_set(value)}
        # `objective` overrides the loss that a regressor has by default.
        if "objective" in self.given:
            self.given.pop("loss_function", None)
        self.settings = tuple(_setting(name, value) for name, value in self.given.items())
        self.spelling: dict[str, str] = {}
        self.values: dict[str, Any] = {}
        for name, value in self.given.items():
            first = self.spelling.setdefault(MAIN_NAME[name], name)
            if first != name:
                raise UnsupportedConfigError(f"{first} and {name} are one parameter; give only one")
            self.values[MAIN_NAME[name]] = _substituted(name, _plain(value))

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str, default: Any = None) -> Any:
        return self.values.get(name, default)

    def overridden(self, arguments: Mapping[str, Any]) -> "GivenParameters":
        """Return the parameters with the arguments of `fit`, which win over the constructor's."""
        later = GivenParameters(arguments)
        earlier, listed = self.get("cat_features"), later.get("cat_features")
        if earlier and listed and set(earlier) != set(listed):
            raise UnsupportedConfigError(f"cat_features is {earlier}, but in fit {listed}")
        dropped = set(later.values)
        if "early_stopping_rounds" in later.given:
            dropped |= {"od_type", "od_pval"}
        kept = {name: value for name, value in self.given.items() if MAIN_NAME[name] not in dropped}
        return GivenParameters(kept | later.given)

    def class_weights(self, classes: NDArray[Any] | None) -> list[float]:
        """Return a weight for each of the classes, in their order."""
        weights = self.get("class_weights")
        if not isinstance(weights, Mapping):
            return weights
        by_label = {label_of(name): weight for name, weight in weights.items()}
        names = list(weights) if classes is None else classes.tolist()
        if set(labels := list(map(label_of, names))) != by_label.keys():
            raise UnsupportedConfigError(
                f"class_weights lists {some_of(list(weights))}, "
                f"but the classes are {some_of(names)}"
            )
        return [by_label[label] for label in labels]

    @property
    def chosen(self) -> frozenset[Choice]:
        """The choices that these parameters make, and which ternplug therefore leaves alone."""
        rules = ((RULE_OF[name], value) for name, value in self.values.items())
        return frozenset(r.choice for r, value in rules if r.choice and value not in r.neutral)

    @property
    def approximated(self) -> list[Setting]:
        return [setting for setting in self.settings if setting.treatment == "approximated"]

    def warn_of_approximations(self) -> None:
        """Warn of the approximated parameters, and of those whose effect the user would miss."""
        if notes := [f"{s.name}={s.value!r} ({s.note})" for s in self.approximated]:
            warn(f"approximated: {'; '.join(notes)}")

        missed = [s for s in self.settings if RULE_OF[s.name].warns and s.treatment != "honoured"]
        if notes := [f"{s.name}={s.value!r} ({s.note})" for s in missed]:
            warn(f"without effect: {'; '.join(notes)}")

    def as_json(self) -> dict[str, Any]:
        """Return those of the given parameters that JSON can hold."""
        plain = {name: _plain(value) for name, value in self.given.items()}
        return json.loads(json.dumps({name: v for name, v in plain.items() if _is_json(v)}))


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, Sized) and len(value) == 0)


def rule_of(name: str) -> Rule:
    """Return the rule for a parameter, or refuse an unknown name with a suggestion."""
    if name not in RULE_OF:
        hint = "".join(f"; did you mean {match}?" for match in get_close_matches(name, RULE_OF, 1))
        raise UnsupportedConfigError(
            f"{name} is not a CatBoost parameter that ternplug knows{hint}"
        )
    return RULE_OF[name]


def _setting(name: str, value: Any) -> Setting:
    """Return how a parameter is treated at this value, or raise if it is refused."""
    rule, plain = rule_of(name), _plain(value)
    if plain in rule.exact:
        return Setting(name, value, "honoured")
    if rule.treatment == "refused":
        raise UnsupportedConfigError(f"{name} is not supported: {rule.note}")
    if rule.substitutes and (substitute := _substituted(name, plain)) != plain:
        return Setting(name, value, "approximated", f"trains as {substitute}")
    return Setting(name, value, rule.treatment, rule.note)


def _substituted(name: str, value: Any) -> Any:
    """Return the value with each word that we cannot follow replaced by its approximation."""
    if isinstance(value, list):
        return [_substituted(name, item) for item in value]
    for word, substitute in RULE_OF[name].substitutes.items():
        value = value.replace(word, substitute) if isinstance(value, str) else value
    return value


def _plain(value: Any) -> Any:
    """Return arrays and tuples as lists, numpy's scalars as Python's, and metrics as text."""
    if isinstance(value, BuiltinMetric):
        return str(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range):
        return [_plain(item) for item in value]
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def max_threads(config: GivenParameters) -> int | None:
    """Return the config's `thread_count`, or None if it leaves the number to the machine."""
    count = config.get("thread_count", -1)
    if not isinstance(count, int) or count == 0 or count < -1:
        raise UnsupportedConfigError(f"thread_count must be positive or -1, not {count!r}")
    return None if count == -1 else count
