"""A summary as one HTML page, with no script and nothing to fetch."""

import json
from collections.abc import Sequence
from typing import Any

from ternplug.comparison import charts, text
from ternplug.comparison.summary import Summary
from ternplug.explaining.card import template_environment
from ternplug.model.wording import printable

_ARM_DESCRIPTIONS = {
    "host": "the config, trained by the host itself",
    "binary": "ternplug with two-way splits only",
    "ternary": "ternplug with three-way splits wherever one exists",
    "auto": "ternplug's default: three-way where it pays",
    "host_matched": "the host, at a depth that allows as many leaves as ternplug has",
    "host_indicators": "the host, with a 0/1 column for each numeric column's missing values",
    "additive": "ternplug's additive mode: a table of bands for each column",
}


def render_html(summary: Summary) -> str:
    environment = template_environment(__package__)
    environment.filters.update(
        number=text.number,
        relative=text.relative,
        relative_interval=text.relative_interval,
        speed=text.speed,
        gain_side=text.gain_side,
        printable=printable,
        percent=lambda share: text.ABSENT if share is None else f"{share:.1%}",
        whole="{:,.0f}".format,
        literal=_literal,
        reach=_half_width,
    )
    return environment.get_template("report.html").render(
        summary,
        headline=text.headline(summary),
        caveat=text.caveat(summary),
        scope=text.scope(summary),
        metrics=text.shown_metrics(summary),
        main=text.shown_metrics(summary)[0],
        main_differences=text.headline_differences(summary),
        about_arms=_ARM_DESCRIPTIONS,
        colours=charts.COLOURS,
        curves_chart=charts.learning_curves(summary),
        calibration_chart=summary["calibration"] and charts.calibration(summary),
        resolved=_resolved(summary["settings"]["resolved"]),
    )


def _literal(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def _half_width(differences: Sequence[Summary]) -> float:
    """Return half the width of an axis that holds these intervals and their seed spreads."""
    keys = ("mean", "low", "high", "seed_spread")
    return max(abs(difference[key] or 0) for difference in differences for key in keys) or 1.0


def _resolved(by_fold: Sequence[Summary]) -> dict[str, str]:
    """Return each parameter's value as text, or its several values if the folds differ."""
    return {
        name: " or ".join(dict.fromkeys(_literal(fold[name]) for fold in by_fold if name in fold))
        for name in sorted({name for fold in by_fold for name in fold})
    }
