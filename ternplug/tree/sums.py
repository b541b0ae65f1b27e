"""The sums over rows from which a tree can be grown, where the search cannot read the rows."""

from typing import NamedTuple, Protocol

from ternplug.arrays import Bytes, Floats, Ints
from ternplug.compute.blocks import PartialSum
from ternplug.tree import state
from ternplug.tree.params import SamplerParams, TreeParams
from ternplug.tree.state import Records


class FitLayout(NamedTuple):
    """What each run of rows needs to know once, for a whole fit."""

    params: TreeParams
    sampler: SamplerParams
    columns: state.Columns
    n_packs: int
    n_builders: int
    n_parts: int


class TreeLayout(NamedTuple):
    """What the search decided as a tree began, which each run copies into its own workspace."""

    tree: Records
    features: Records
    groups: Records
    members: Ints
    location: Ints  # This `BinnedRows.location` picks the bins of the tree's permutation.
    n_nodes: int
    n_slots: int


class Division(NamedTuple):
    """A request to divide the rows of some nodes, and to build some children's histograms.

    `parents` holds the numbers of those nodes, and `nodes` their records. `numbers` holds the
    places of their distinct splits in `Search.splits`, and `splits` and `branches` what is at those
    places. `children` spans all the new nodes, and `built` lists those whose histograms are wanted.
    """

    parents: Ints
    nodes: Records
    numbers: Ints
    splits: Records
    branches: Bytes
    children: slice
    built: Ints


class RowSums(Protocol):
    """A table that is held in runs of rows, such as one on each worker of a cluster.

    Each run is a `RunSums`, whose methods of the same names say what is asked. Here they return a
    list with the answer of each run, in the order of the rows. `SumsGrower` adds those up into
    the first, so the arrays must be writable. Histograms are `(nodes, packs, entries)` of integers,
    packed as `ternplug.tree.gradients` describes.
    """

    @property
    def n_rows(self) -> int: ...

    @property
    def most_threads(self) -> int:
        """The highest number of threads that any one run has."""

    def prepare(self, fit: FitLayout) -> None:
        """Have each run make its `RunSums`. This comes before any other call."""

    def sum_squares(self, outputs: slice) -> list[list[PartialSum]]: ...

    def probe(self, outputs: slice, positions: Ints) -> list[Floats]: ...

    def sample(self, layout: TreeLayout) -> list[Floats]: ...

    def build_root(self, units: Floats) -> list[Ints]: ...

    def divide(self, division: Division) -> list[tuple[Ints, Ints]]: ...
