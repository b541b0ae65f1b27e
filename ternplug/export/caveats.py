"""Warnings that tell the user where an export's predictions differ from the model's."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ternplug.data.columns import some_of
from ternplug.data.labels import label_of
from ternplug.errors import warn
from ternplug.export.exporter import Deployment
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import numbers_among

_ADVICE = "give it missing values in their place, as to_host_input does"


def warn_of_differences(deployment: Deployment, ensemble: Ensemble) -> None:
    """Warn of each way in which the export's `predict` can differ from ours on the same rows."""
    warn_of_misread_input(deployment, ensemble)
    for caveat in (*deployment.output_caveats, *_output_caveats(deployment, ensemble)):
        warn(caveat)


def warn_of_misread_input(deployment: Deployment, ensemble: Ensemble) -> None:
    """Warn of the values for which the export's margins differ from ours."""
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
    """Yield a warning for each kind of missing-value marker that the export misreads."""
    columns, markers = ensemble.schema.columns, ensemble.schema.missing_values
    if not markers:
        return
    name, numbers = deployment.format_name, numbers_among(markers)
    names_by_markers = defaultdict(list)
    for at, listed in sorted(deployment.unread.items()):
        unread = tuple(m for m in listed if columns[at].is_categorical or m in numbers)
        names_by_markers[unread].append(columns[at].name)
    for unread, names in names_by_markers.items():
        yield (
            f"the export takes {some_of(unread)} for ordinary values in "
            f"{some_of(names, len(names))}, "
            f"since {name}'s format has no room to read them as missing there; {_ADVICE}"
        )

    # The markers below matter only in a numeric column that had missing values in training.
    numeric = [
        c
        for c in columns
        if not (c.is_categorical or c.is_ignored or c.date_part) and c.had_missing
    ]
    names = [column.name for column in numeric]
    if not names:
        return
    if words := [marker for marker in markers if marker not in numbers]:
        yield (
            f"{name} takes no text in a numeric column, so the export cannot read "
            f"{some_of(words)} in {some_of(names, len(names))}; {_ADVICE}"
        )
    # In this range, float64 holds every whole number and float32 does not.
    if wide := [m for m, number in numbers.items() if 2**24 <= abs(number) < 2**53]:
        yield (
            f"in float32 the export cannot tell {some_of(wide)} from the whole numbers beside it, "
            f"so in {some_of(names, len(names))} it takes those for missing too; if they can "
            "occur, train with NaN in place of the marker"
        )
