"""An additive fit from end to end: stumps, pairs, a page if one is asked for, and the trees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.additive.fitted_terms import FittedTerms
from ternplug.additive.folds import Folds
from ternplug.additive.page import fit_page
from ternplug.additive.pairs import fit_pairs
from ternplug.additive.shapes import read_shapes
from ternplug.additive.stumps import column_terms, fit_stumps, with_fine_features
from ternplug.additive.tuning import COST_ROWS, FOLD_ROWS, PROGRESS_BAR_DELAY
from ternplug.backends.memory.store import MemoryStore
from ternplug.boosting.booster import ensemble_of
from ternplug.boosting.folds import TrialFold, require_folds
from ternplug.boosting.options import Options
from ternplug.boosting.reporting import report_stages
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.encoding.encoder import Encoding
from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import Ensemble
from ternplug.model.terms import CellFacts, Term, TermTree
from ternplug.model.trees import Tree
from ternplug.objectives.monitor import Monitor
from ternplug.plan import Choice, Setting, TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.support.progress import progress_bar

# The mode has no use for these choices, or makes them for each fold.
_OWN_CHOICES: tuple[Choice, ...] = ("learning rate", "stages", "combinations", "noise")


def check_additive(plan: TrainingPlan, train: TrainingSet) -> None:
    """Refuse, by name, what a table of bands cannot hold."""
    objective = plan.objective
    obstacles = {
        "ranking": objective.is_ranking or train.targets.queries is not None,
        f"a loss of {len(plan.bias)} outputs, such as several classes, targets or quantiles": len(
            plan.bias
        )
        > 1,
        "a custom loss, or one that only the host computes": not objective.is_pure,
        "a loss in which rows depend on each other, such as Cox": not objective.is_by_row,
        "a model to continue": plan.start is not None,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise UnsupportedConfigError(
                f"mode='additive' cannot train {obstacle}; use mode='fast'"
            )


def fit_additive(
    plan: TrainingPlan,
    train: TrainingSet,
    options: Options,
    *,
    evals: Sequence[Dataset],
    classes: NDArray[Any] | None,
    monitor: Monitor,
    holdout: Holdout,
    workers: Workers,
    deadline: Deadline,
) -> tuple[Ensemble, TrainingPlan]:
    """Return the model, and the fast mode's `plan` with notes of what the mode did."""
    table = train.rows.table
    shapes = read_shapes(options.shapes or {}, plan, table)
    plan = _with_notes(plan, monitor)
    monitor.report_only()
    own = with_fine_features(plan, table)
    with progress_bar("fitting", is_wanted=not monitor.is_silent, delay=PROGRESS_BAR_DELAY) as bar:
        rounds = count(1)
        folds = Folds(
            train=train,
            folds=_enough(require_folds(train.rows, holdout, "additive"), FOLD_ROWS, least=2),
            follows_time=holdout.follows_time(train.rows),
            workers=workers,
            deadline=deadline,
            on_round=lambda: bar.show(f"round {next(rounds):,}", 0, 1),
        )
        stumps = fit_stumps(own, folds)
        pairs: Sequence[Sequence[Term]] = [()] * len(stumps)

        def mean_of(fits: slice, rows: TrainingSet) -> FittedTerms:
            terms = [
                *column_terms(stumps[fits], own, table),
                *map(_mean, zip(*pairs[fits], strict=True)),
            ]
            model = FittedTerms(terms, own, rows, shapes).compacted()
            model.fit_missing_bands()
            return model

        model = mean_of(folds.members, train)
        if options.pairs:
            pairs = fit_pairs(own, folds, stumps, model, options.pairs)
            model = mean_of(folds.members, train)
        if (max_bands := options.max_bands) is not None:
            model = fit_page(model, max_bands)
            cost = _cost_of_page(folds, mean_of, max_bands)
            plan = replace(plan, settings=(*plan.settings, *cost))

    trees, constant = _trees(model, 2 if options.arity == 2 else 3)
    used = replace(plan, n_stages=len(trees), bias=plan.bias + constant)
    store = MemoryStore(train, Encoding((), [], train.rows.groups), [])
    report_stages(
        used,
        ensemble_of(replace(used, bias=0 * used.bias), store, trees, classes, {}),
        (train.rows, *evals),
        monitor,
        deadline,
    )
    return ensemble_of(used, store, trees, classes, monitor.attributes), plan


def _with_notes(plan: TrainingPlan, monitor: Monitor) -> TrainingPlan:
    """Return the plan with settings that say what becomes of the config's trees."""
    reason = "small trees are boosted on folds until they stop gaining, and added into tables"
    if monitor.stops_early:
        plan = plan.with_choice("early stopping", value=None, reason=reason)
    for choice in _OWN_CHOICES:
        plan = plan.with_choice(choice, value=None, reason=reason)
    of_depth = plan.spell("depth", 1)
    settings = (
        each._replace(treatment="without effect", note=reason) if each.name in of_depth else each
        for each in plan.settings
    )
    return replace(plan, settings=tuple(settings))


def _enough(folds: Sequence[TrialFold], n_rows: int, least: int) -> Sequence[TrialFold]:
    """Return the first folds that together hold out `n_rows`."""
    held_out = np.cumsum([len(fold.held_out) for fold in folds])
    return folds[: max(int(held_out.searchsorted(n_rows)) + 1, least)]


def _mean(terms: Sequence[Term]) -> Term:
    return Term(terms[0].axes, np.mean([term.effects for term in terms], axis=0))


def _cost_of_page(
    folds: Folds, mean_of: Callable[[slice, TrainingSet], FittedTerms], max_bands: int
) -> list[Setting]:
    """Make a page of some folds' own fits, and return a note of how both do on held-out rows."""
    losses, n_rows = np.zeros(2), 0
    for number, (trained, held_out) in enumerate(_enough(folds.folds, COST_ROWS, least=1)):
        if not folds.deadline.allows():
            break
        full = mean_of(slice(number, number + 1), folds.train.take(trained))
        rows = folds.train.take(held_out)
        losses += [len(held_out) * each.loss_on(rows) for each in (full, fit_page(full, max_bands))]
        n_rows += len(held_out)
    if not losses[0]:
        return []
    cost = float((losses[1] - losses[0]) / abs(losses[0]))
    note = (
        f"on {n_rows:,} held-out rows, the loss with max_bands={max_bands} is {cost:+.1%} against "
        "that of the full additive model"
    )
    return [Setting("cost of max_bands", round(cost, 4), "chosen", note)]


def _trees(model: FittedTerms, arity: int) -> tuple[tuple[Tree, ...], float]:
    """Return a tree for each term that is not level, with a mean of 0, and the constant left."""
    rows, weights = model.train.rows, model.train.targets.weights
    targets = (
        rows.targets.values if rows.targets.values.ndim == 1 else np.full(len(weights), np.nan)
    )
    trees, constant = [], model.constant
    varied = [term for term in model.terms if np.ptp(term.effects)]
    constant += sum(term.effects.flat[0] for term in model.terms if not np.ptp(term.effects))
    # A model without any term still has a tree, which says that it is additive.
    for term in varied or [Term((), np.zeros(()))]:
        cells = term.cells(rows.table)
        covers = np.bincount(cells, weights, term.effects.size).astype(np.float64)
        mean = covers @ term.effects.ravel() / covers.sum()
        own = rows.targets.weights
        with np.errstate(invalid="ignore"):
            means = term.sum_by_cell(cells, own * targets) / term.sum_by_cell(cells, own)
        facts = CellFacts(term.sum_by_cell(cells).ravel().astype(np.int64), means.ravel())
        trees.append(TermTree.of(replace(term, effects=term.effects - mean), facts, covers, arity))
        constant += mean
    return tuple(trees), constant
