"""The constants of the back ends that were chosen by measurement or judgement. All are Dask's."""

# --- The client's sample ---

# A larger sample tells more of the table, and costs the client memory and time.
SAMPLE_ROWS = 200_000
# A wide table's sample has fewer rows, so that it holds at most this many values.
SAMPLE_CELLS = 2**24
# However wide the table, the sample's rows are divided by at most this.
MAX_SAMPLE_REDUCTION = 10
# A target with more distinct values holds no classes, so no more are brought to the client.
MAX_DISTINCT_TARGETS = 10_000

# --- Target statistics ---

# This many evenly spaced rows stand for the table when a statistic's borders are chosen. More
# would place the borders better, and cost time.
N_TYPICAL_ROWS = 20_000
# Exact sums leave room for targets this many times as far from the mean as any in the sample.
# More room would clip fewer outliers, and cost precision.
TARGET_HEADROOM = 4.0

# --- The cluster ---

# One task merges this many results. More would need fewer rounds, and more memory on one worker.
MERGE_FAN_IN = 8
# The client waits this many seconds between looks at whether a silent worker is gone.
WORKER_POLL_SECONDS = 0.5
# Collecting a table takes this many times its size: the partitions, the table that they make, and
# what a fit reads from that table.
COLLECTED_TABLE_COPIES = 3
