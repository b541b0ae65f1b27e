"""Reading labelled rows for a fitted model, and measuring it on them."""

from typing import Any

from ternplug.arrays import Floats
from ternplug.data.collecting import collected
from ternplug.data.lazy import with_polars_collected
from ternplug.data.sources import values_of
from ternplug.data.table import Targets
from ternplug.data.targets import (
    Target,
    count_columns,
    read_queries,
    read_target_columns,
    read_weights,
)
from ternplug.estimators.fitted import FittedModel
from ternplug.evaluation.results import LabelledRows, Results, evaluate
from ternplug.objectives.base import Metric
from ternplug.objectives.criteria import (
    of_normal,
    of_quantiles,
    of_ranking,
    of_survival,
    of_tweedie,
)


def labelled_rows(
    model: FittedModel,
    X: Any,
    y: Any,
    *,
    weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> LabelledRows:
    """Read and score these rows. A ranker needs their queries as `groups`."""
    given = {"X": X, "y": y, "sample_weight": weight, "groups": groups, "offset": offset}
    X, y, weight, groups, offset = collected(with_polars_collected(given)).values()
    table, added = model.read_with_offset(X, offset, model.n_threads)
    if table.n_rows == 0:
        raise ValueError("X has no rows to evaluate on")
    ensemble, own = model.ensemble, model.adapter.unwrap(X, model.ensemble)
    groups = own.queries if groups is None else values_of(X, groups)
    if ensemble.task == "ranking" and groups is None:
        raise ValueError("a ranker is evaluated within queries; name them as the groups")
    targets = Targets(
        values=_target_values(model, model.target(X, y), table.n_rows),
        weights=read_weights(own.weight if weight is None else weight, table.n_rows),
        queries=read_queries(groups, table.n_rows) if ensemble.task == "ranking" else None,
    )
    margins = model.table_margins(table)
    return LabelledRows(table, targets, margins if added is None else margins + added, added)


def results_on(model: FittedModel, rows: LabelledRows) -> Results:
    """Return the results on rows that have been read and scored."""
    ensemble = model.ensemble
    levels, criteria = model.adapter.quantiles_of(ensemble), dict[str, Metric]()
    if ensemble.task == "ranking":
        criteria |= of_ranking()
    elif model.adapter.is_of_survival(ensemble):
        criteria |= of_survival()
    elif levels or ensemble.link == "normal":
        criteria |= of_quantiles(levels) if levels else of_normal()
    elif ensemble.link == "exp" and rows.targets.values.min() >= 0:
        criteria |= of_tweedie(power=1)
    return evaluate(ensemble, rows, criteria, levels)


def _target_values(model: FittedModel, y: Any, n_rows: int) -> Floats:
    ensemble = model.ensemble
    if ensemble.classes is not None:
        return Target(y, n_rows).class_numbers(ensemble.classes)
    is_survival = model.adapter.is_of_survival(ensemble)
    has_one = is_survival or ensemble.link == "normal" or model.adapter.quantiles_of(ensemble)
    n_given, n_wanted = count_columns(y), 1 if has_one else ensemble.n_outputs
    if is_survival and n_given == 2:
        return read_target_columns(y, n_rows, "bounds")
    if n_given != n_wanted:
        raise ValueError(f"the target has {n_given} column(s), and the model's had {n_wanted}")
    if n_wanted == 1:
        return Target(y, n_rows).numbers()
    return read_target_columns(y, n_rows, "several with gaps")
