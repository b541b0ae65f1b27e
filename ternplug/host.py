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
from ternplug.export.exporter import FileExporter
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
    # The user listed these columns as categorical, by position or by name.
    categorical: Sequence[int | str] = ()
    queries: Any = None  # (rows,)
    # Each pair holds the positions of a winner and of a loser.
    pairs: Any = None  # (pairs, 2)
    pair_weights: Any = None
    # Each row has the weight of its query here, if `weight` holds more than that.
    query_weight: Any = None
    # The user gives the rows' times as `time=`, which makes statistics follow them.
    time: Any = None
    groups: Any = None


@dataclass(frozen=True, eq=False)
class FitCall:
    """A host estimator and the arguments of its `fit`, sorted into data and settings."""

    task: Task
    train: RawRows
    evals: tuple[RawRows, ...] = ()
    # Only the adapter reads the config.
    config: Mapping[str, Any] = field(default_factory=dict)
    # A model to continue may be the host's or ours, or the path of either.
    start: Any = None
    # The classes are listed in order, if the config fixes them.
    classes: Sequence[Any] | None = None
    # Reference mode takes this order, if the host orders the classes by an accident.
    classes_for_parity: Sequence[Any] | None = None
    target_kind: TargetKind = "single"
    # With soft labels, a classifier's target may be the probability of class 1.
    soft_labels: bool = False
    # The config declares that these values are missing, besides NaN.
    missing_values: tuple[float, ...] = ()
    # The config leaves out these columns, so they are not read.
    ignored: Sequence[int | str] = ()
    seed: int = 0
    # The config may say that the rows come in the order of time.
    is_in_time_order: bool = False
    # Each training row has a time, if the rows' container holds timestamps.
    time: Any = None
    # The ranks give the same order, with ties broken as the host breaks them.
    time_ranks: Any = None
    # This share of the training rows is held out, and becomes the one eval set.
    holdout: float = 0.0
    # The config may limit the threads that read the rows, as `TrainingPlan.max_threads` does.
    max_threads: int | None = None


class TableTotals(NamedTuple):
    """The totals of the whole table, which a sample cannot give."""

    n_rows: int
    # Each class has its total weight here, if there are classes.
    class_weights: Floats | None


@dataclass(frozen=True, eq=False)
class Problem:
    """A fit call with its data read and checked."""

    call: FitCall
    train: Dataset
    evals: tuple[Dataset, ...]
    classes: NDArray[Any] | None
    start: Ensemble | None = None
    # Without parity, an adapter may take borders from a sample of the rows, and mend its host's
    # known bugs.
    needs_parity: bool = True
    # After a holdout, each training row and then each held-out row has its position among the
    # user's rows here.
    positions: Ints | None = None
    # When existing trees are refined, they only need to keep their constraints. So any categorical
    # column may have one.
    is_refining: bool = False
    # The totals are given if `train` is only a sample.
    totals: TableTotals | None = None

    @property
    def n_rows(self) -> int:
        """The number of training rows, of which `train` may be a sample."""
        return self.train.table.n_rows if self.totals is None else self.totals.n_rows

    def weigh_classes(self) -> Floats:
        """Return the total weight of each class in all the training rows."""
        if self.totals is not None and self.totals.class_weights is not None:
            return self.totals.class_weights
        targets = self.train.targets
        n_classes = 0 if self.classes is None else len(self.classes)
        totals = np.bincount(targets.values.astype(np.intp), targets.weights, n_classes)
        return totals.astype(np.float64)

    def can_constrain(self, column: int) -> bool:
        """Return whether the column may have a monotone constraint."""
        values = self.train.table.columns[column]
        if self.is_refining or not isinstance(values, Categories):
            return True
        return values.is_ordered and not self.needs_parity


class NativeFacts(NamedTuple):
    """What a comparison reports of a model that the host trained."""

    # Each tree that was kept has its number of leaves here.
    leaves: Sequence[int]
    # Only the stages that were kept are counted.
    n_stages: int
    # The depth is the config's limit or, without one, that of the deepest tree.
    depth: int
    # `new_estimator` accepts these: the user's parameters, and the main defaults as this fit
    # resolved them.
    parameters: dict[str, Any]


class Training(Protocol):
    """The part of an adapter that reads the host's configs and containers."""

    name: str
    # The function that hashes categories is named as in `ternplug.data.keys.KEY_FUNCTIONS`.
    key_function: str

    def new_estimator(self, task: Task, parameters: Mapping[str, Any]) -> Any:
        """Return an unfitted estimator of the host's, with these parameters."""

    def task_of(self, estimator: Any) -> Task:
        """Return the task that an estimator of the host's is for."""

    def task_of_loss(self, parameters: Mapping[str, Any]) -> Task | None:
        """Return the task of the parameters' loss, or None if a classifier could train it."""

    def parameters_of(self, estimator: Any) -> dict[str, Any]:
        """Return the parameters that the user set, from which `new_estimator` makes a copy."""

    def spellings(self, name: str) -> Sequence[str]:
        """Return all the names of a parameter, or none if the host has no such parameter."""

    def wrapper_class(self, task: Task) -> type:
        """Return the subclass of ternplug's estimator that has the host's own methods too."""

    def read_fit_call(
        self, estimator: Any, X: Any, y: Any, *positional: Any, **arguments: Any
    ) -> FitCall:
        """Sort the arguments of a call of `fit` into rows and settings.

        This takes what the host's `fit` takes, and also `sample_weight`, `cat_features` and
        `eval_set`. `start` is a model to continue, whatever the host calls that argument.
        """

    def unwrap(self, X: Any, ensemble: Ensemble | None = None) -> RawRows:
        """Return the contents of the host's own container, or any other table as it is.

        `ensemble` is the model that will score the rows. It is needed for a container that reveals
        its values only as far as a model tells them apart.
        """

    def target_of(self, X: Any) -> Any:
        """Return the `y` that the host's own container holds, or None for any other table."""

    def plan(self, problem: Problem) -> TrainingPlan:
        """Resolve the config, or raise `UnsupportedConfigError`."""

    def criteria(self, problem: Problem) -> Criteria:
        """Return the metrics that compare models, besides log loss or RMSE.

        The config's metric comes first, and then those that suit its loss. Each takes the targets
        of any rows, in the form that the targets of `problem` have.
        """


class ModelExchange(FileExporter, Protocol):
    """The part of an adapter that exports models to the host, and imports them from it.

    `ternplug.export.exporter.Exporter` has the methods that every format needs.
    """

    # A row's offset (baseline) either replaces the model's bias or is added to it.
    offset_replaces_bias: bool

    def export(self, ensemble: Ensemble, record: TrainingRecord | None = None) -> Any:
        """Return a fitted estimator of the host's, with the same margins and training record.

        The export is for our own use, on tables that we have read, and making it gives no warning.
        """

    def import_model(self, native: Any) -> Ensemble:
        """Return a trained model of the host's as an ensemble."""

    def is_of_survival(self, ensemble: Ensemble) -> bool:
        """Return whether the model's targets were times that may be censored."""

    def native_input(self, table: Table) -> Any:
        """Return the table as the host's estimators need it, for `fit` or to score an export."""

    def native_shap_values(self, native: Any, table: Table) -> Floats:
        """Return the host's own SHAP values, as `(rows, outputs, columns + 1)`.

        The expected margin comes after the columns.
        """


class NativeTraining(Protocol):
    """The part of an adapter that lets the host train its own model, for a comparison."""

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

    def native_facts(self, native: Any) -> NativeFacts:
        """Return the size and the parameters of a model from `fit_native`."""

    def native_staged_margins(
        self, native: Any, table: Table, stages: Sequence[int]
    ) -> Iterator[Floats]:
        """Yield the `native_margins` of the first `n` stages, for each `n` in `stages`.

        The `stages` are in ascending order.
        """

    def common_parameters(
        self,
        estimator: Any,
        *,
        seed: int | None = None,
        depth: int | None = None,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """Return `parameters_of`, with a seed, a depth or threads set under the host's names."""


class Host(Training, ModelExchange, NativeTraining, Protocol):
    """A whole adapter."""


@cache
def load_host(name: str) -> Host:
    """Return the adapter of the host whose import package is `name`."""
    adapters = entry_points(group=ENTRY_POINT_GROUP)
    if name not in adapters.names:
        raise ValueError(f"unknown host {name!r}; choose from {', '.join(sorted(adapters.names))}")
    if find_spec(name) is None:
        raise ModuleNotFoundError(f"{name} is not installed; run: pip install {name}", name=name)
    return adapters[name].load()


def host_of(estimator: Any) -> Host:
    """Return the adapter for a host's estimator or model, or for a user's subclass of one."""
    if (name := host_name_of(estimator)) is not None:
        return load_host(name)
    raise TypeError(
        f"host must be an estimator from {' or '.join(host_names())}, "
        f"not {type(estimator).__name__}"
    )


def host_name_of(instance: Any) -> str | None:
    """Return the name of the host that defines the instance's class, or one of its bases."""
    packages = (kind.__module__.partition(".")[0] for kind in type(instance).__mro__)
    return next((package for package in packages if package in host_names()), None)


@cache
def host_names() -> tuple[str, ...]:
    """Return the names of the hosts that have an adapter, whether or not they are installed."""
    return tuple(sorted(entry_points(group=ENTRY_POINT_GROUP).names))
