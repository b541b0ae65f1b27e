"""Growing one tree: histograms, split search, growers and leaves.

Start with `steps`, which shows the order of the work, and `state`, which describes the arrays.
These words are used throughout:

- The *sample* is the set of rows that choose a tree's splits. Leaves are fitted on all rows.
- A *block* is a run of consecutive rows, and a *group* is a set of features whose histograms are
  built together. Each is one task for a thread.
- A *statistic* is something that histograms sum, such as a gradient. A *pack* is one or two
  statistics in one number: see `gradients`.
- A *slot* is the place of one node's histogram in a pool.
- A *layout* puts a feature's bins in a *line* and joins neighbours into *segments*. A *cut* falls
  between two segments: see `layouts`.
- A *search* finds one split, for a single node or for a whole level of an oblivious tree.
- A leaf's *mass* is what its score divides by, which is the sum of its hessians or of its weights.
"""
