"""The model card: one HTML page, with no script and nothing to fetch."""

import reprlib
from collections.abc import Sequence

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ternplug.data.table import Table
from ternplug.evaluation.results import Results
from ternplug.evaluation.tables import TextTable, result_tables
from ternplug.explaining.effects import band_tables, base_text
from ternplug.explaining.figures import PANELS_PER_ROW, as_data_uri, draw_panels
from ternplug.explaining.panels import panels_of
from ternplug.explaining.tuning import MAX_CARD_ROWS_PER_TERM
from ternplug.model.describe import summary_facts
from ternplug.model.ensemble import Ensemble
from ternplug.model.importance import gain_shares
from ternplug.model.terms import term_trees
from ternplug.model.wording import printable
from ternplug.plan import Setting


def render_card(
    ensemble: Ensemble, settings: Sequence[Setting], table: Table | None, results: Results | None
) -> str:
    """Return the page. Without rows, a model that is not additive shows only its importances."""
    is_additive = bool(term_trees(ensemble))
    panels = panels_of(ensemble, table, columns=None) if is_additive or table is not None else []
    # Each row of panels is an image of its own, so that a printer may break the page between them.
    rows = [
        panels[first : first + PANELS_PER_ROW] for first in range(0, len(panels), PANELS_PER_ROW)
    ]
    if is_additive:
        about, effects = base_text(ensemble), list(band_tables(ensemble, MAX_CARD_ROWS_PER_TERM))
    else:
        about = (
            "Each plot shows how the mean margin moves if one column is changed in every row."
            if panels
            else "Plots of this model's effects need rows to average over, and none were given."
        )
        effects = [_importances(ensemble)]
    return (
        template_environment()
        .get_template("card.html")
        .render(
            facts=summary_facts(ensemble),
            results=list(result_tables(results)) if results else None,
            about_effects=about,
            images=[
                {
                    "uri": as_data_uri(draw_panels(Figure(), row, ensemble)),
                    "percent": 100 * len(row) // PANELS_PER_ROW,
                }
                for row in rows
            ],
            effects=effects,
            settings=[(printable(each.name), _setting_text(each)) for each in settings],
        )
    )


def template_environment(*packages: str) -> jinja2.Environment:
    """Return an environment that escapes all text, with these packages' pages and ours."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(each) for each in (*packages, __package__)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _importances(ensemble: Ensemble) -> TextTable:
    shares, columns = ensemble.schema.by_input(gain_shares(ensemble)), ensemble.schema.inputs
    ranked = np.argsort(-shares, kind="stable")[:MAX_CARD_ROWS_PER_TERM]
    rows = [[printable(columns[at].name), f"{shares[at]:.1%}"] for at in ranked if shares[at] > 0]
    return TextTable("Importance", [["column", "share of the gain"], *rows])


def _setting_text(setting: Setting) -> str:
    value = "" if setting.value is None else reprlib.repr(setting.value)
    note = setting.note or ("" if setting.treatment == "honoured" else setting.treatment)
    return printable(": ".join(filter(None, (value, note))))
