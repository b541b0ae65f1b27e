"""What an adapter provides, and how one is found. The interface is provisional."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints
from ternplug.data.table import Categories, Dataset, Table
from ternplug.data.targets import TargetKind
from ternplug.export.exporter import Exporter
from ternplug.model.ensemble import Ensemble, Task
from ternplug.objectives.criteria import Criteria
from ternplug.objectives.monitor import TrainingRecord
from ternplug.plan import TrainingPlan

ENTRY_POINT_GROUP = "ternplug.hosts"
DEFAULT_HOST = "catboost"


@dataclass(frozen=True, eq=False)
class RawRows:
    """Rows as the user gave them, out of the host's own container if they came in one."""

    X: Any
    y: Any = None
    weight: Any = None
    baseline: Any = None  # (rows,) or (rows, outputs)
    categorical: Sequence[int | str] = ()  # columns listed as categorical
    queries: Any = None  # each row's
    pairs: Any = None  # (pairs, 2): the positions of a winner and a loser
    pair_weights: Any = None
    query_weight: Any = None  # of each row's query, if `weight` holds more than that
    time: Any = None  # The user gives this as `time=`, which makes statistics follow it.
    groups: Any = None


@dataclass(frozen=True, eq=False)
class FitCall:
    """A host estimator and the arguments of its `fit`, sorted into data and settings."""

    task: Task
    train: RawRows
    evals: tuple[RawRows, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)  # only the adapter reads it
    start: Any = None  # a model to continue: the host's, ours, or the path of either
    classes: Sequence[Any] | None = None  # in order, if the config fixes them
    classes_for_parity: Sequence[Any] | None = None  # if the host orders them by an accident
    target_kind: TargetKind = "single"
    soft_labels: bool = False  # a classifier whose target may be the probability of class 1
    missing_values: tuple[float, ...] = ()  # that the config declares, beside NaN
    ignored: Sequence[int | str] = ()  # columns that the config leaves out, which are not read
    seed: int = 0  # the config's
    is_in_time_order: bool = False  # the config says that the rows come in the order of time
    time: Any = None  # Each training row has one, if their container holds timestamps.
    time_ranks: Any = None  # These are the same, with ties broken as the host breaks them.
    holdout: float = 0.0  # the share of the training rows that becomes the one eval set


class TableTotals(NamedTuple):
    """What a sample cannot tell of the whole table."""

    n_rows: int
    class_weights: Floats | None  # The total weight of each class, if there are classes.


@dataclass(frozen=True, eq=False)
class Problem:
    """A fit call with its data read and checked."""

    call: FitCall
    train: Dataset
    evals: tuple[Dataset, ...]
    classes: NDArray[Any] | None
    start: Ensemble | None = None
    # If not, an adapter may take borders from a sample of the rows, and mend its host's known bugs.
    needs_parity: bool = True
    # After a holdout: the place among the user's rows of each training row, then each held-out one.
    positions: Ints | None = None
    # The trees exist and only need to keep their constraints, so any category may have one.
    is_refining: bool = False
    totals: TableTotals | None = None  # They are given if `train` is only a sample.

    @property
    def n_rows(self) -> int:
        """The number of training rows, of which `train` may be a sample."""
        return self.train.table.n_rows if self.totals is None else self.totals.n_rows

    def weigh_classes(self) -> Floats:
        """Return the total weight of each class in all the training rows."""
        if self.totals is not None and self.totals.class_weights is not None:
            return self.totals.class_weights
        targets, n_classes = self.train.targets, 0 if self.classes is None else len(self.classes)
        totals = np.bincount(targets.values.astype(np.intp), targets.weights, n_classes)
        return totals.astype(np.float64)

    def can_constrain(self, column: int) -> bool:
        values = self.train.table.columns[column]
        if self.is_refining or not isinstance(values, Categories):
            return True
        return values.is_ordered and not self.needs_parity


class NativeFacts(NamedTuple):
    """What a comparison reports of a model that the host trained."""

    leaves: Sequence[int]  # of each kept tree
    n_stages: int  # kept
    depth: int  # the config's limit or, without one, that of the deepest tree
    # For `new_estimator`: the user's parameters, and the main defaults as this fit resolved them.
    parameters: dict[str, Any]


class Training(Protocol):
    """Reading a host's config and containers."""

    name: str
    key_function: str  # a name in `ternplug.data.keys.KEY_FUNCTIONS`

    def new_estimator(self, task: Task, parameters: Mapping[str, Any]) -> Any:
        """An unfitted estimator of the host's."""

    def task_of(self, estimator: Any) -> Task: ...

    def task_of_loss(self, parameters: Mapping[str, Any]) -> Task | None:
        """The task of the loss that the parameters name, unless a classifier could train it."""

    def parameters_of(self, estimator: Any) -> dict[str, Any]:
        """The parameters that the user gave it, such that `new_estimator` makes its like."""

    def spellings(self, name: str) -> Sequence[str]:
        """All the names of one parameter of the host's, or none if it has no such parameter."""

    def wrapper_class(self, task: Task) -> type:
        """The subclass of ternplug's estimator that has the host's own methods too."""

    def read_fit_call(
        self, estimator: Any, X: Any, y: Any, *positional: Any, **arguments: Any
    ) -> FitCall:
        """Take what the host's `fit` takes, and `sample_weight`, `cat_features` and `eval_set`.

        `start` is a model to continue, whatever the host calls that argument.
        """

    def unwrap(self, X: Any, ensemble: Ensemble | None = None) -> RawRows:
        """The contents of the host's own container; any other table as it is.

        `ensemble` is the model that will score the rows, for a container that reveals its values
        only as far as a model tells them apart.
        """

    def target_of(self, X: Any) -> Any:
        """Return the `y` that the host's own container holds, or None for any other table."""

    def plan(self, problem: Problem) -> TrainingPlan:
        """Resolve the config, or raise `UnsupportedConfigError`."""

    def criteria(self, problem: Problem) -> Criteria:
        """What to judge by beside log loss or RMSE: the config's metric, then those of its loss.

        They take any rows' targets, as those of `problem` are.
        """


class ModelExchange(Exporter, Protocol):
    """Models, out to the host and in from it. `ternplug.export.exporter` has the other half."""

    offset_replaces_bias: bool  # or else a row's offset (baseline) is added to it

    def export(self, ensemble: Ensemble, record: TrainingRecord | None = None) -> Any:
        """A fitted estimator of the host's with the same margins, which knows its training.

        It is for our own use, on tables that we have read, and making it gives no warning.
        """

    def import_model(self, native: Any) -> Ensemble: ...

    def is_of_survival(self, ensemble: Ensemble) -> bool:
        """Whether the model's targets were times that may be censored."""

    def quantiles_of(self, ensemble: Ensemble) -> tuple[float, ...]:
        """Each output's, sorted or not, if the model's loss is of several quantiles."""

    def native_input(self, table: Table) -> Any:
        """The table as the host's estimators need it, for `fit` and for scoring an export."""

    def native_shap_values(self, native: Any, table: Table) -> Floats:
        """The host's own SHAP values, `(rows, outputs, columns + 1)`, the expected margin last."""


class NativeTraining(Protocol):
    """The host's arm of a comparison."""

    def fit_native(
        self,
        estimator: Any,
        train: Dataset,
        stop: Dataset | None,
        *,
        classes: NDArray[Any] | None,
        on_stage: Callable[[], object],
    ) -> Any:
        """Let the host train a copy of the config, quietly, and keep the stages that we would.

        Targets are positions in `classes`. Rows that have a `time` come in its order, which
        statistics must follow. A model that was trained on a baseline has no intercept.
        """

    def native_facts(self, native: Any) -> NativeFacts: ...

    def native_staged_margins(
        self, native: Any, table: Table, stages: Sequence[int]
    ) -> Iterator[Floats]:
        """`native_margins` of the first so many stages, for each of the ascending `stages`."""

    def common_parameters(
        self, estimator: Any, *, seed: int | None = None, depth: int | None = None
    ) -> dict[str, Any]:
        """`parameters_of`, with a seed or a depth set under the host's name for it."""


class Host(Training, ModelExchange, NativeTraining, Protocol):
    """A whole adapter."""


@cache
def load_host(name: str) -> Host:
    """The adapter of the host whose import package is `name`."""
    adapters = entry_points(group=ENTRY_POINT_GROUP)
    if name not in adapters.names:
        raise ValueError(f"unknown host {name!r}; choose from {', '.join(sorted(adapters.names))}")
    if find_spec(name) is None:
        raise ModuleNotFoundError(f"{name} is not installed; run: pip install {name}", name=name)
    return adapters[name].load()


def host_of(estimator: Any) -> Host:
    """The adapter for an estimator or a model of a host's, or of a user's subclass of one."""
    for kind in type(estimator).__mro__:
        if (package := kind.__module__.partition(".")[0]) in host_names():
            return load_host(package)
    raise TypeError(
        f"host must be an estimator from {' or '.join(host_names())}, "
        f"not {type(estimator).__name__}"
    )


@cache
def host_names() -> tuple[str, ...]:
    return tuple(sorted(entry_points(group=ENTRY_POINT_GROUP).names))
