"""The constants of the check of an export, which were chosen by judgement."""

# Hosts take another path through a model for one row than for a batch, so this many probe rows are
# also scored alone. The link is checked on as many rows.
N_SINGLE_PROBE_ROWS = 4
# Predictions may differ by this much, which allows for rounding but not for another link.
LINK_RELATIVE_TOLERANCE = 1e-4
LINK_ABSOLUTE_TOLERANCE = 1e-6
# Beyond this margin, a host's exponential may overflow or be clipped, so the link is not checked.
MAX_CHECKED_MARGIN = 30.0


# ONNX and SQL hold a time zone's changes of clock between these days.
ZONE_DAYS = "1900-01-01", "2100-01-01"
# A graph scores this many rows at a time. What they need then stays in the cache, and is bounded.
ONNX_CHUNK_ROWS = 256
# Trees of one depth are padded to the next if they then have this few leaves, since each depth adds
# nodes that slow a single row.
ONNX_MAX_PADDED_LEAVES = 40_000
# Protocol buffers end at 2 GiB. Engines take a query of 1 GB at most, and need far more to plan it.
MAX_ONNX_BYTES = 2_000_000_000
MAX_SQL_BYTES = 200_000_000
# PostgreSQL allows 1,664 columns in a result, and SQLite 2,000.
MAX_SQL_COLUMNS = 1600
# SQLite joins at most 64 tables, and nests an expression at most 1,000 deep.
SQL_JOINS_PER_STEP = 30
SQL_TERMS_PER_GROUP = 40
# A comment in an additive model's query lists this many categories. The test beside it has all.
MAX_COMMENT_LABELS = 4
