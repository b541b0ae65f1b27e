"""The sizes of the blocks, batches and tasks that work is cut into.

They are in two groups. A change in the first group changes the models that a seed gives, and a
change in the second changes only time and memory. `ternplug.compute.kernels` compiles some of these
in.
"""

# Sizes that affect a model's bits
# --------------------------------

# The next six cut a table into the blocks of `ternplug.compute.blocks`. Floats are summed block by
# block, so these fix the order of the additions in leaf sums, in losses, and in the totals and
# sparse histograms of a tree's sample.

# The number of blocks is a power of two within this range, where the limits below allow. So any
# usual number of threads gets equal shares.
SUM_BLOCKS_RANGE = 4, 32
# The blocks are doubled until they have at most this many rows. Each costs every node some time.
TARGET_SUM_BLOCK_ROWS = 8192
# A block has at least this many rows, so that its work outweighs the cost of a task.
MIN_SUM_BLOCK_ROWS = 1024
# A block has at most this many rows, so that it fits in the processor's L2 cache.
MAX_SUM_BLOCK_ROWS = 32768
# A block's length is a multiple of this. A vectorised loop takes its last few rows one by one, and
# the only such rows are then the last of the table.
SUM_BLOCK_ROW_MULTIPLE = 64
# `Blocks` leaves a table of up to this many rows whole, since several calls would cost more than
# they save. The steps of growing a tree, which are all in one call, still cut such a table.
MAX_ROWS_IN_ONE_SUM = 8192

# `Workers.over_rows` gives each call this many rows, which trades the cost of a call from Python
# against the number of threads that have work. Losses are summed call by call, and a loss can
# decide the length of a leaf's step or the stage at which a fit stops.
ROWS_PER_BLOCK = 1 << 17

# Within a block, a pointwise loss is summed this many rows at a time, which stay in the L1 cache.
LOSS_CHUNK_ROWS = 1024

# A tree that grows node by node, with no limit on leaves, splits up to this many nodes in a round.
# More nodes need fewer rounds, but more histograms at once. The batches fix the order of the splits
# and the numbers of the nodes, which seed each node's noise and its draw of features.
MAX_SPLITS_PER_ROUND = 64

# A thread takes whole queries of about this many rows at a time, which trades the cost of a call
# against an even load. Losses are summed by block, so the size affects their last bits.
QUERY_BLOCK_ROWS = 4096


# Sizes that affect only speed
# ----------------------------

# Histograms are built in passes over about this many sampled rows, which stay in the L3 cache. Each
# node still adds its rows in ascending order.
HISTOGRAM_ROWS_PER_PASS = 1 << 16
# Threads share a histogram out by rows only if each gets this many rows of the table. With fewer,
# moving the sums from one core to another costs more than a row's few features do.
MIN_ROWS_PER_HISTOGRAM_PART = 16384
# The features are searched in this many runs for each thread, so that the load evens out.
SEARCH_TASKS_PER_THREAD = 8
# Rows are sent down a tree this many at a time, which stay in the L1 cache.
ROUTING_CHUNK_ROWS = 4096
# To look up each row's branch at one level takes about as long as this many comparisons of its bin.
COMPARISONS_PER_LOOKUP = 32

# A workspace starts with room for this many nodes. If a tree needs more, the room is doubled and
# the same tree is grown again, so this trades memory against repeated work.
INITIAL_NODES = 1024
# A workspace starts with room for at most this many histograms, which is doubled in the same way.
INITIAL_HISTOGRAM_SLOTS = 64

# The work of a tree is counted in rows times features times outputs. To search one cut at every
# level of a tree takes about as long as to add this many rows to its histograms.
WORK_PER_CUT = 30
# The time in which threads wait for each other grows with their number. So the best number grows
# with the square root of the work, and a tree gets `n` threads from `n²` times this much.
WORK_PER_SQUARED_THREAD = 3750
# A loop over rows gets a thread for each this many.
MIN_ROWS_PER_THREAD = 2048
# Tasks that are written in Python, one for each column, are shared only from this many rows on.
MIN_ROWS_FOR_PYTHON_TASKS = 10_000
# A team has at most this many threads. Each needs scratch of its own, and spins between steps.
MAX_TEAM_THREADS = 64
# A tree with more work than this returns to Python after each step, so that Ctrl-C is seen.
MAX_WORK_PER_CALL = 30_000_000
# A tree that may grow deeper than this does so too, since it can have very many nodes.
MAX_DEPTH_PER_CALL = 10


# An array is transposed in blocks of this many cells, which stay in the processor's cache.
TRANSPOSE_BLOCK_CELLS = 1 << 17

# A block has at least this many rows, so that a wide array is not copied in tiny pieces.
TRANSPOSE_MIN_ROWS = 64

# An array that is stored by row is binned in blocks of this many cells, or else of this many rows.
# Smaller blocks would fit the cache better, but each costs a call from Python for every column.
BINNING_BLOCK_CELLS = 1 << 19
BINNING_MIN_ROWS = 4096
# This many numbers are binned together, so that their loads overlap. It does not affect the bins.
BINNING_BLOCK_ROWS = 256

# Rows are scored in blocks that stay in the cache. The length is an odd number of cache lines,
# since channels that lay a power of two apart would push each other out.
PREDICTION_BLOCK_ROWS = 65 * 64
