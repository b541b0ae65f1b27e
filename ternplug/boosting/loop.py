"""The stage loop: derive, propose trees, commit them, measure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices
from ternplug.boosting.limits import check_limits
from ternplug.boosting.margins import Leaves, Track, TrainingTrack, add_tree, start_margin
from ternplug.data.table import Dataset
from ternplug.data.unseen import with_expectations
from ternplug.encoding.encoder import encode
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble, Tree
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.tree.leaves import add_leaves
from ternplug.tree.nodewise import grow_nodewise
from ternplug.tree.oblivious import grow_oblivious
from ternplug.tree.offers import Offers
from ternplug.tree.splitter import Splitter
from ternplug.tree.structure import Structure
from ternplug.tree.unseen import UnseenRouter
from ternplug.workers import Workers


def boost(
    plan: TrainingPlan, train: Dataset, evals: Sequence[Dataset], classes: NDArray[Any] | None
) -> Ensemble:
    check_limits(plan, train.table.n_rows)
    with Workers(plan.n_threads) as workers:
        booster = Booster(plan, train, evals, workers)
        for stage in range(plan.n_stages):
            try:
                booster.commit(booster.propose())
            except DerivativesError as error:
                raise ValueError(f"at stage {stage}, {error}") from None
            if plan.monitor.after_stage(stage, plan.n_stages, booster.margins, workers):
                break
    trees, bias = booster.trees(plan.monitor.stages_to_keep(booster.n_stages)), plan.bias
    if plan.start is not None:
        trees, bias = plan.start.trees + trees, plan.start.bias + bias
    earlier = None if plan.start is None else plan.start.schema
    return Ensemble(
        schema=with_expectations(replace(train, groups=booster.groups), earlier),
        trees=trees,
        bias=bias,
        link=plan.link,
        host=plan.host,
        host_settings=plan.host_settings,
        classes=classes,
        trees_per_stage=len(bias) if plan.tree_per_output else 1,
    )


@dataclass(frozen=True, eq=False)
class Proposal:
    """The structures of one stage, not yet part of the model."""

    track: TrainingTrack  # whose statistics and derivatives chose the splits
    structures: tuple[Structure, ...]
    leaves_of_rows: tuple[Indices, ...]  # on that track


class Booster:
    """A fit in progress. Proposing is apart from committing, so that a policy may choose."""

    def __init__(
        self, plan: TrainingPlan, train: Dataset, evals: Sequence[Dataset], workers: Workers
    ) -> None:
        self._plan, self._workers = plan, workers
        encoding_rng, self._rng = np.random.default_rng(plan.seed % 2**64).spawn(2)
        encoding = encode(plan.encoding, train, encoding_rng, workers)
        self._features, self.groups = encoding.features, encoding.groups

        margin = start_margin(plan, train)
        self._permutations = [
            TrainingTrack(bins, margin.copy(), plan) for bins in encoding.permutations
        ]
        self._evals = [
            Track(encoding.bin(rows.table, workers), start_margin(plan, rows)) for rows in evals
        ]

        n_outputs, n_rows = margin.shape
        width = 1 if plan.tree_per_output else n_outputs
        self._outputs = [slice(output, output + width) for output in range(0, n_outputs, width)]
        offers = Offers(self._features, plan.encoding)
        self._splitter = Splitter(
            self._features, offers, plan.tree, width, n_rows, self._rng, workers
        )
        self._router = UnseenRouter(self._features, n_outputs)
        self._unsampled = np.ones(n_rows if plan.sampler is None else 0, np.float32)
        self._committed: list[tuple[Structure, Leaves, slice]] = []

    @property
    def n_stages(self) -> int:
        return len(self._committed) // len(self._outputs)

    @property
    def margins(self) -> list[Floats]:
        """Of the training rows, then of each eval set."""
        return [track.margin for track in (self._permutations[-1], *self._evals)]

    def propose(self) -> Proposal:
        """Grow the next stage's structures. The margins stay as they are."""
        # Of several permutations the last, which gives the model its leaves, chooses no splits.
        track = self._permutations[int(self._rng.random() * (len(self._permutations) - 1))]
        structures, leaves = zip(*(self._grow(track, o) for o in self._outputs), strict=True)
        return Proposal(track, structures, leaves)

    def commit(self, proposal: Proposal) -> None:
        """Fit the leaves, and move every margin."""
        for index in range(len(self._outputs)):
            self._commit_tree(proposal, index)
        for track in self._permutations:
            track.end_stage()

    def trees(self, n_stages: int) -> tuple[Tree, ...]:
        """The first stages, as the model holds them."""

        @cache
        def split_of(feature: int, branch_of_bin: bytes) -> Split:
            return self._features[feature].split(np.frombuffer(branch_of_bin, np.uint8))

        return tuple(
            Tree(
                splits=tuple(
                    split_of(c.feature, c.branch_of_bin.tobytes()) for c in structure.choices
                ),
                children=structure.children,
                values=np.ascontiguousarray(leaves.values),
                covers=leaves.covers,
                gains=np.array([choice.gain for choice in structure.choices]),
                first_output=outputs.start,
            )
            for structure, leaves, outputs in self._committed[: n_stages * len(self._outputs)]
        )

    def _grow(self, track: TrainingTrack, outputs: slice) -> tuple[Structure, Indices]:
        plan = self._plan
        derivatives = Derivatives(*(part[outputs] for part in track.derivatives(self._workers)))
        factors = self._unsampled
        if plan.sampler is not None:
            size = float(np.abs(self._committed[-1][1].values).mean()) if self._committed else None
            factors = plan.sampler.weights(derivatives.gradient, size, self._rng, self._workers)
        # The noise on scores fades once the learning rates add up to the logarithm of the rows.
        rows_left = track.bins.n_rows * np.exp(-self.n_stages * plan.learning_rate)
        noise = plan.tree.random_strength * rows_left / (1 + rows_left)
        root = self._splitter.begin_tree(
            track.bins, derivatives, plan.targets, factors, noise, outputs
        )
        grow = grow_oblivious if plan.tree.growth == "oblivious" else grow_nodewise
        return grow(self._splitter, *root)

    def _commit_tree(self, proposal: Proposal, index: int) -> None:
        plan, workers = self._plan, self._workers
        structure, outputs = proposal.structures[index], self._outputs[index]

        def route(track: Track) -> Indices:
            if track is proposal.track:
                return proposal.leaves_of_rows[index]
            return structure.leaf_of_row(track.bins, workers)

        *_, leaves = (workers if plan.objective.is_pure else Workers()).map(
            lambda track: add_tree(track, structure, outputs, route(track), plan, workers),
            self._permutations,
        )
        routed = self._router.route(structure, *leaves, outputs)
        for track in self._evals:
            leaf_of_row = routed.leaf_of_row(track.bins, workers)
            add_leaves(track.margin[outputs], leaf_of_row, leaves.values, workers)
        self._committed.append((routed, leaves, outputs))
