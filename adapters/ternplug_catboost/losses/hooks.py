"""CatBoost's protocols for losses and metrics that are written in Python, which we call hooks.

`hook_loss` and `hook_metric` let ternplug call a user's hook, and `objective_hook` lets CatBoost
call our derivatives. A hook gives the derivatives of the negated loss, already weighted. It gets
targets and weights in float32, and None for weights that are all 1.
"""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numba
import numpy as np
from catboost import MultiTargetCustomObjective

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats, Indices, Numbers
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.base import Derivatives, DerivativesError, Metric, Objective
from ternplug_catboost.losses.built_in import Loss, built_in_loss
from ternplug_catboost.tuning import MIN_ROWS_TO_COMPILE_HOOK


def hook_loss(hook: Any, n_classes: int) -> Loss:
    """Return a user's object as a loss. `n_classes` is 0 for regression."""
    if isinstance(hook, MultiTargetCustomObjective):
        raise UnsupportedConfigError(
            "a hook for several targets is not supported; use a built-in loss_function, such as "
            "'MultiRMSE', or train a model for each target"
        )
    # CatBoost copies the hook too, so that the config stays as it was.
    hook = deepcopy(hook)
    if n_classes and hasattr(hook, "calc_ders_multi"):
        return Loss("MultiClass", _RowHook(hook), "softmax", n_outputs=n_classes, is_hook=True)
    if not hasattr(hook, "calc_ders_range"):
        raise UnsupportedConfigError(
            f"loss_function {hook!r} is neither a name nor an object with calc_ders_range or, for "
            "a classifier, calc_ders_multi"
        )
    if n_classes:
        return Loss("Logloss", _RangeHook(hook), "logistic", is_hook=True)
    return Loss("RMSE", _RangeHook(hook), "identity", is_hook=True)


def hook_metric(hook: Any) -> Metric:
    """Wrap a user's object that has `evaluate`, `get_final_error` and `is_max_optimal`."""
    for method in ("evaluate", "get_final_error", "is_max_optimal"):
        if not hasattr(hook, method):
            raise UnsupportedConfigError(f"eval_metric {hook!r} lacks the method {method}")
    hook = deepcopy(hook)
    sums = _HookMethod(hook, "evaluate")

    def evaluate(margin: Floats, targets: Targets, _: Workers) -> float:
        return float(hook.get_final_error(*sums(margin, targets)))

    return Metric(type(hook).__name__, evaluate, higher_is_better=bool(hook.is_max_optimal()))


class _HookMethod:
    """A hook's method that takes the margins, the targets and the weights of all the rows.

    Such methods are often loops over rows, written in the knowledge that CatBoost compiles a method
    that does not use `self`. We compile them too, if there are enough rows for that to pay.
    """

    def __init__(self, hook: Any, name: str) -> None:
        self._method: Callable[..., Any] = getattr(hook, name)
        self._may_compile = not hasattr(hook, "no_jit")

    def __call__(self, margin: Floats, targets: Targets) -> Any:
        weights = targets.weights.astype(np.float32) if (targets.weights != 1).any() else None
        margin, values = margin.copy(), np.array(targets.values.T, np.float32, order="C")
        if self._may_compile and len(targets.values) >= MIN_ROWS_TO_COMPILE_HOOK:
            self._method = _compiled(self._method, example=(margin, values, weights))
            self._may_compile = False
        return self._method(margin, values, weights)


def _compiled(method: Any, example: tuple[Floats, Numbers, Numbers | None]) -> Callable[..., Any]:
    """Return the method compiled with and without weights, or as it is if numba refuses it.

    `example` holds a margin, targets and weights of the types that the method will be given.
    """
    margin, values, _ = map(numba.typeof, example)
    try:
        compiled = numba.njit(boundscheck=True, error_model="numpy")(method.__func__)
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
            for weights in (numba.types.none, values):
                compiled.compile((numba.types.none, margin, values, weights))
    except Exception:  # numba's refusals have no common base class.
        return method
    return partial(compiled, None)  # None takes the place of `self`.


def _checked(result: Any, shape: tuple[int, ...], what: str) -> Floats:
    """Return a hook's result as an array of this shape. `what` begins the message of an error."""
    try:
        array = np.asarray(list(result) if isinstance(result, Iterator) else result, np.float64)
    except (TypeError, ValueError) as error:
        raise DerivativesError(f"{what} not as numbers of shape {shape}") from error
    if array.shape != shape:
        raise DerivativesError(f"{what} of shape {array.shape}, where {shape} is needed")
    return array


class _RangeHook(Objective):
    """A user's loss of one output, whose `calc_ders_range` takes all the rows at once."""

    def __init__(self, hook: Any) -> None:
        self._derive = _HookMethod(hook, "calc_ders_range")

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        pairs = self._derive(margin[0], targets)
        pairs = _checked(pairs, (margin.shape[1], 2), "calc_ders_range gave derivatives")
        out.gradient[0], out.hessian[0] = -pairs.T


class _RowHook(Objective):
    """A user's loss of several classes, whose `calc_ders_multi` takes one row at a time."""

    has_full_hessian = True

    def __init__(self, hook: Any) -> None:
        self._derive = hook.calc_ders_multi

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        for row, (gradient, hessian) in enumerate(self._rows(margin, targets)):
            out.gradient[:, row], out.hessian[:, row] = -gradient, -hessian.diagonal()

    def leaf_hessians(
        self, margin: Floats, targets: Targets, leaf_of_row: Indices, n_leaves: int
    ) -> Floats:
        hessians = np.zeros((n_leaves, len(margin), len(margin)))
        for leaf, (_, hessian) in zip(leaf_of_row, self._rows(margin, targets), strict=True):
            hessians[leaf] -= hessian
        return hessians

    def _rows(self, margin: Floats, targets: Targets) -> Iterator[tuple[Floats, Floats]]:
        """Yield each row's gradient and full hessian, with the signs that the hook gives them."""
        size = len(margin)
        values, weights = targets.values.tolist(), targets.weights.tolist()
        for row_margin, value, weight in zip(margin.T.copy(), values, weights, strict=True):
            gradient, hessian = self._derive(row_margin, value, weight)
            yield (
                _checked(gradient, (size,), "calc_ders_multi gave a gradient"),
                _checked(hessian, (size, size), "calc_ders_multi gave a hessian"),
            )


def objective_hook(loss_function: str) -> Any:
    """Return ternplug's derivatives of one of CatBoost's losses, as a `loss_function` for it.

    CatBoost changes its defaults for any such object, and needs an `eval_metric` beside it.
    """
    loss = built_in_loss(loss_function, n_outputs=2)
    is_plain = loss.objective.has_plain_targets and not loss.objective.is_ranking
    if not (is_plain and (loss.n_outputs == 1 or loss.name.startswith("MultiClass"))):
        raise UnsupportedConfigError(f"CatBoost's hooks have no room for {loss.name}")
    return (_OurRangeHook if loss.n_outputs == 1 else _OurRowHook)(loss_function)


class _OurHook:
    """A hook over our derivatives.

    It holds only the loss's name, since CatBoost copies and pickles it.
    """

    no_jit = True  # The derivatives are compiled already.

    def __init__(self, loss_function: str) -> None:
        self._loss_function = loss_function

    @property
    def _objective(self) -> Objective:
        return built_in_loss(self._loss_function).objective

    def _derive(self, margin: Floats, targets: Targets) -> Derivatives:
        derivatives = Derivatives.like(margin)
        self._objective.derive(margin, targets, derivatives, Workers())
        return derivatives


class _OurRangeHook(_OurHook):
    def calc_ders_range(self, margins: Any, values: Any, weights: Any) -> Floats:
        weights = np.ones(len(values)) if weights is None else weights
        targets = Targets(np.array(values, np.float64), np.array(weights, np.float64))
        return -np.concatenate(self._derive(np.array([margins], np.float64), targets)).T


class _OurRowHook(_OurHook):
    def calc_ders_multi(self, margins: Any, value: float, weight: float) -> tuple[Floats, Floats]:
        margin = np.array(margins, np.float64).reshape(-1, 1)
        targets = Targets(np.array([value], np.float64), np.array([weight], np.float64))
        gradient, diagonal = self._derive(margin, targets)
        if not self._objective.has_full_hessian:
            return -gradient[:, 0], -np.diagflat(diagonal)
        leaf_of_row = np.zeros(1, np.uint32)
        (full,) = self._objective.leaf_hessians(margin, targets, leaf_of_row, n_leaves=1)
        return -gradient[:, 0], -full
