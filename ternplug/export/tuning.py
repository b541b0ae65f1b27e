"""The constants of the check of an export, which were chosen by judgement."""

# Hosts take another path through a model for one row than for a batch, so this many probe rows are
# also scored alone. The link is checked on as many rows.
N_SINGLE_PROBE_ROWS = 4
# Predictions may differ by this much, which allows for rounding but not for another link.
LINK_RELATIVE_TOLERANCE = 1e-4
LINK_ABSOLUTE_TOLERANCE = 1e-6
# Beyond this margin, a host's exponential may overflow or be clipped, so the link is not checked.
MAX_CHECKED_MARGIN = 30.0
