"""The export that users get: it reads raw rows, and it can be summed with other models."""

from ternplug.adapter_kit import Deployment
from ternplug.data.columns import some_of
from ternplug.model.ensemble import Ensemble
from ternplug.model.marked_trees import with_numeric_markers
from ternplug.objectives.monitor import TrainingRecord
from ternplug_catboost.config.estimators import HOST_NAME
from ternplug_catboost.exchange.export_markers import with_marked_conditions
from ternplug_catboost.exchange.exporting import export, is_oblivious


def deploy(ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
    """Return the export with its markers of missing values, and with signed tables.

    The result also names the columns whose markers would have made the model too large.
    """
    in_tables = with_marked_conditions(ensemble)
    in_trees = with_numeric_markers(in_tables.ensemble, keeps_oblivious=is_oblivious(ensemble))
    left_out = {*in_tables.left_out, *in_trees.left_out}
    native = export(in_trees.ensemble, record, signs_tables=True)
    return Deployment(
        native,
        format_name=HOST_NAME,
        unread=dict.fromkeys(left_out, ensemble.schema.missing_values),
        classes=None if ensemble.classes is None else native.classes_,
    )


def format_caveats(ensemble: Ensemble, model_format: str) -> list[str]:
    """Return a message for each way in which a file of this format predicts unlike the model."""
    caveats = []
    if model_format not in ("cbm", "json") and ensemble.link in ("exp", "normal"):
        caveats.append(
            f"the {model_format} file gives margins, where predict gives "
            + ("exp(margin)" if ensemble.link == "exp" else "exp(2 * margin) as the variance")
        )
    columns = ensemble.schema.columns if model_format == "python" else ()
    if names := [c.name for c in columns if not all(map(str.isascii, c.labels))]:
        caveats.append(
            f"CatBoost's Python source takes the categories of {some_of(names)} that are not "
            "ASCII for unseen ones; save as cbm, or rename them before training"
        )
    return caveats


def converts_to_onnx(ensemble: Ensemble) -> bool:
    """Return whether CatBoost's own converter takes the model."""
    labels = () if ensemble.classes is None else ensemble.classes.tolist()
    has_plain_labels = all(type(label) in (int, str) for label in labels)
    return has_plain_labels and is_oblivious(ensemble) and not ensemble.schema.has_categories
