"""Sharing the compilation of a first fit's kernels between two processes, in about equal halves."""

import numpy as np

from ternplug.compute.background import compiling_meanwhile
from ternplug.compute.blocks import Blocks
from ternplug.compute.calls import Callee, compile_for
from ternplug.compute.kernels import needs_compiling
from ternplug.compute.team import ALONE
from ternplug.compute.workers import Workers
from ternplug.data.frames import read_training_table
from ternplug.data.table import Targets
from ternplug.encoding.binned import BinnedRows
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.model.trees import ObliviousTree
from ternplug.objectives.base import Derivatives
from ternplug.objectives.pointwise import squared_error
from ternplug.tree.leaf_problem import LeafProblem
from ternplug.tree.leaves import NewtonLeaves
from ternplug.tree.settings import Penalty
from ternplug.tree.state import Workspace
from ternplug.tree.steps import StepKernels, read_rows, search_histograms, take_steps
from ternplug.tree.structure import Structure


def compile_on_two_cores(space: Workspace) -> None:
    """Compile what a fit in this workspace will need, unless the cache has its search already."""
    if not needs_compiling(search_histograms, (space, 0, 0)):
        return
    with compiling_meanwhile(search_histograms, space, 0, 0):
        rows = Callee(read_rows, space, 0, 0)
        compile_for(take_steps, ALONE, StepKernels(rows, rows), space, False)
        _fit_a_stump()
        _score_a_stump()


def _stump() -> ObliviousTree:
    split = Split.ladder(Exceeds(column=0, threshold=0.0))
    return ObliviousTree((split,), values=np.zeros((2, 1)), covers=np.ones(2), gains=np.zeros(1))


def _fit_a_stump() -> None:
    structure, leaves, workers = Structure.of(_stump()), np.empty(1, np.uint32), Workers()
    structure.route(BinnedRows.of_bytes(np.zeros((1, 1), np.uint8)), leaves, workers)
    problem = LeafProblem(
        objective=squared_error(),
        targets=Targets(values=np.ones(1), weights=np.ones(1)),
        margin=np.zeros((1, 1)),
        given=Derivatives(*np.ones((2, 1, 1))),
        outputs=slice(0, 1),
        leaf_of_row=leaves,
        structure=structure,
        blocks=Blocks.of(1),
        workers=workers,
    )
    problem.moved_by(NewtonLeaves(Penalty(l2=1.0)).values(problem))


def _score_a_stump() -> None:
    table = read_training_table(np.zeros((1, 1)), key_function="city64")
    model = Ensemble(table.schema, (_stump(),), bias=np.zeros(1), link="identity", host="")
    Predictor(model).margins(table)
