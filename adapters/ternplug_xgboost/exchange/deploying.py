"""The export that users get, which reads raw rows, and the ways in which it differs from ours."""

from collections.abc import Iterator

from ternplug.adapter_kit import Deployment
from ternplug.data.columns import Markers, some_of
from ternplug.data.labels import label_of
from ternplug.model.ensemble import Ensemble
from ternplug.model.marked_trees import with_numeric_markers
from ternplug.objectives.monitor import TrainingRecord
from ternplug_xgboost.config.estimators import HOST_NAME
from ternplug_xgboost.exchange.codebook import known_labels, markers_without_code
from ternplug_xgboost.exchange.exporting import export, with_scalar_leaves
from ternplug_xgboost.exchange.records import objective_of, quantiles_of
from ternplug_xgboost.internals import HOST_VERSION, SORTS_QUANTILES
from ternplug_xgboost.losses.built_in import PREDICTING_CLASSES, link_of


def deploy(ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
    """Return the export for users, with the markers that it cannot read and its caveats.

    Only the markers of numeric columns need nodes of their own. Any export knows those of a
    categorical column, as names in its codebook.
    """
    schema = ensemble.schema
    marked = with_numeric_markers(with_scalar_leaves(ensemble), keeps_oblivious=False)
    unread: dict[int, Markers] = dict.fromkeys(marked.left_out, schema.missing_values)
    for at, column in enumerate(schema.columns):
        if column.is_categorical and (labels := markers_without_code(column, schema)):
            unread[at] = tuple(m for m in schema.missing_values if label_of(m) in labels)
    native = export(marked.ensemble, record)
    return Deployment(
        native,
        format_name=HOST_NAME,
        unread=unread,
        classes=None if ensemble.classes is None else native.classes_,
        input_caveats=list(_input_caveats(ensemble)),
        sorts_quantiles=SORTS_QUANTILES,
        output_caveats=list(_output_caveats(ensemble)),
    )


def _input_caveats(ensemble: Ensemble) -> Iterator[str]:
    """Yield a warning for each kind of input that the export would misread."""
    schema = ensemble.schema
    columns = [column for column in schema.columns if column.is_categorical]
    names = [c.name for c in columns if not all(map(str.isascii, known_labels(c, schema)))]
    if names and HOST_VERSION < (3, 3):
        yield (
            f"XGBoost 3.2 garbles category names that are not ASCII, as in {some_of(names)}; give "
            "the export its rows through to_host_input, or serve it with a later XGBoost"
        )


def _output_caveats(ensemble: Ensemble) -> Iterator[str]:
    """Yield a warning for each way in which the export turns equal margins into other outputs."""
    objective = objective_of(ensemble)
    if SORTS_QUANTILES and len(quantiles_of(ensemble)) > 1 and not ensemble.quantiles:
        yield (
            "this XGBoost sorts each row's quantiles, and the one that the model follows did not; "
            "use output_margin=True"
        )
    if ensemble.task != "classification":
        return
    if link_of(objective) == "identity" and objective not in PREDICTING_CLASSES:
        yield (
            f"with objective={objective!r} the export takes margins for probabilities, so its "
            "predict parts the classes at 0.5 and ternplug's at 0; use output_margin=True"
        )
    elif objective == "binary:hinge":
        yield (
            "with objective='binary:hinge' the export's predict_proba gives 0 or 1, and "
            "ternplug's the logistic of the margin; use output_margin=True"
        )
    elif objective == "multi:softprob" and ensemble.n_outputs == 2:
        yield (
            "with objective='multi:softprob' and two classes the export's predict gives a column "
            "for each class; use its predict_proba, or train with 'binary:logistic'"
        )
