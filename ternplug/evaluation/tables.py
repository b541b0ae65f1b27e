"""Results as small tables of text, which the terminal and the model card both show."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ternplug.evaluation.results import Results
from ternplug.evaluation.tuning import MAX_CELL_CHARACTERS
from ternplug.model.wording import printable
from ternplug.support.text_tables import table


class TextTable(NamedTuple):
    """A title, and rows of text of which the first is the header. The first column is of words."""

    title: str
    rows: list[list[str]]

    @property
    def is_wide(self) -> bool:
        return any(len(row[0]) > MAX_CELL_CHARACTERS or len(row) > 5 for row in self.rows)


def metrics_table(results: Results, which: str = "rows") -> TextTable:
    """Return the metrics. `which` says what rows they are."""
    rows = [[m["name"], number(m["model"]), number(m["constant"])] for m in results["metrics"]]
    return TextTable(
        f"Results on {results['rows']:,} {which}", [["", "model", "a constant"], *rows]
    )


def result_tables(results: Results) -> Iterator[TextTable]:
    """Yield the metrics, the confusion table, the calibration and the drift."""
    yield metrics_table(results)
    if confusion := results.get("confusion"):
        labels = [printable(label) for label in confusion["classes"]]
        rows = [
            [label, *map("{:,}".format, own)]
            for label, own in zip(labels, confusion["counts"], strict=True)
        ]
        yield TextTable(
            "Rows by their true class", [["", *(f"predicted {x}" for x in labels)], *rows]
        )
    if bins := results.get("calibration"):
        rows = [
            list(map(number, pair))
            for pair in zip(bins["predicted"], bins["observed"], strict=True)
        ]
        yield TextTable("Calibration", [["predicted", "observed"], *rows])
    if not results["knows_training_rows"]:
        yield TextTable(
            "Drift cannot be measured: the model has no record of its training rows", []
        )
    elif not results["drift"]:
        yield TextTable("No column has drifted from training", [])
    else:
        header = ["moved most", "in training", "now", "stability index"]
        rows = [
            [
                each["band"],
                f"{each['share_in_training']:.0%}",
                f"{each['share_now']:.0%}",
                f"{each['stability_index']:.2f}",
            ]
            for each in results["drift"]
        ]
        yield TextTable("Columns that have drifted from training", [header, *rows])


def as_lines(shown: TextTable) -> str:
    if not shown.rows:
        return f"{shown.title}."
    rows = []
    for words, *figures in shown.rows:
        first, *further = textwrap.wrap(words, MAX_CELL_CHARACTERS, subsequent_indent="  ") or [""]
        rows += [[first, *figures], *([line, *[""] * len(figures)] for line in further)]
    return f"{shown.title}\n{table(rows, alignments='<' + '>' * (len(rows[0]) - 1))}"


def number(value: float | None) -> str:
    """Return four significant digits, or a whole number if it is large."""
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{0.0 if abs(value) < 1e-14 else value:.4g}"
