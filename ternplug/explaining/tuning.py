"""The constants of plots and model cards that were chosen by judgement."""

# Partial dependence is the mean over a sample of this many rows, at this many values of a column.
DEPENDENCE_ROWS = 300
DEPENDENCE_BANDS = 16
# Without a list of columns, a figure shows this many, the most important first.
MAX_PANELS = 12
# A panel shows this many groups of categories, this many cuts, and this many characters of a label.
MAX_PANEL_BANDS = 16
MAX_PANEL_CUTS = 7
MAX_TICK_CHARACTERS = 22
# A band's text lists this many categories. Its `categories` hold them all.
MAX_BAND_LABELS = 6
# A card lists the bands of a term only up to this many, since nobody reads more.
MAX_CARD_ROWS_PER_TERM = 300

# Each reason takes four columns of a frame, so their number is limited.
MAX_REASONS = 100
