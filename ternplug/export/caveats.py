"""Telling the user where an export predicts otherwise than the model."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ternplug.data.columns import some_of
from ternplug.data.labels import label_of
from ternplug.errors import warn
from ternplug.export.exporter import Deployment
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import numbers_among

_CURE = "give it missing values in their place, as to_host_input does"


def warn_of_differences(deployment: Deployment, ensemble: Ensemble) -> None:
    """Name each way in which the export's `predict` can differ from ours on the same rows."""
    warn_of_misread_input(deployment, ensemble)
    for caveat in (*deployment.output_caveats, *_output_caveats(deployment, ensemble)):
        warn(caveat)


def warn_of_misread_input(deployment: Deployment, ensemble: Ensemble) -> None:
    """Name the values that give the export other margins than ours."""
    for caveat in (*deployment.input_caveats, *_marker_caveats(deployment, ensemble)):
        warn(caveat)


def _output_caveats(deployment: Deployment, ensemble: Ensemble) -> Iterator[str]:
    name = deployment.format_name
    if ensemble.quantiles and not deployment.sorts_quantiles:
        yield (
            f"{name} cannot sort each row's quantiles as ternplug does, so the export's "
            "may cross; sort each row of its predictions"
        )
    if ensemble.classes is not None and deployment.classes is not None:
        # A host may know classes only by number, and its 1 is then easily taken for the label 1.
        ours, theirs = ensemble.classes.tolist(), np.asarray(deployment.classes).tolist()
        if [*map(label_of, ours)] != [*map(label_of, theirs)]:
            yield (
                f"{name} cannot predict these labels: the export gives {some_of(theirs)} "
                f"for {some_of(ours)}"
            )


def _marker_caveats(deployment: Deployment, ensemble: Ensemble) -> Iterator[str]:
    columns, markers = ensemble.schema.columns, ensemble.schema.missing_values
    if not markers:
        return
    name, numbers = deployment.format_name, numbers_among(markers)
    names_by_markers = defaultdict(list)
    for at, own in sorted(deployment.unread.items()):
        own = tuple(m for m in own if columns[at].is_categorical or m in numbers)
        names_by_markers[own].append(columns[at].name)
    for own, names in names_by_markers.items():
        yield (
            f"the export takes {some_of(own)} for ordinary values in {some_of(names, len(names))}, "
            f"since {name}'s format has no room to read them as missing there; {_CURE}"
        )

    # These can only have been in the training rows of a column that had missing values.
    numeric = [c for c in columns if not (c.is_categorical or c.is_ignored) and c.had_missing]
    names = [column.name for column in numeric]
    if names and (words := [marker for marker in markers if marker not in numbers]):
        yield (
            f"{name} takes no text in a numeric column, so the export cannot read "
            f"{some_of(words)} in {some_of(names, len(names))}; {_CURE}"
        )
    if names and (wide := [m for m, number in numbers.items() if 2**24 <= abs(number) < 2**53]):
        yield (
            f"in float32 the export cannot tell {some_of(wide)} from the whole numbers beside it, "
            f"so in {some_of(names, len(names))} it takes those for missing too; if they can "
            "occur, train with NaN in place of the marker"
        )
