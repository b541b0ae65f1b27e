"""CatBoost's searches for parameters."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from catboost import Pool
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler, train_test_split

from ternplug.adapter_kit import TernaryEstimator, estimator_task, host_config
from ternplug.data.frames import read_training_table
from ternplug.data.targets import count_columns
from ternplug.errors import UnsupportedConfigError, warn
from ternplug_catboost.config.estimators import KEY_FUNCTION
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.exchange.export_info import best_scores
from ternplug_catboost.exchange.row_order import cv_folds
from ternplug_catboost.exchange.scoring import table_pool
from ternplug_catboost.losses.built_in import default_loss
from ternplug_catboost.training.functions import fit_folds, summarise


class Searching(TernaryEstimator):
    """The methods that search for parameters, with a fit of ours for each setting."""

    def grid_search(
        self, param_grid: Any, X: Any, y: Any = None, cv: Any = 3, *positional: Any, **named: Any
    ) -> dict[str, Any]:
        """Try each setting in the grid, with CatBoost's arguments, and keep the best.

        The result has its `params` and `cv_results`. The grid may hold ternplug's options too.
        """
        return self._search(ParameterGrid(param_grid), X, y, cv, *positional, **named)

    def randomized_search(
        self,
        param_distributions: Any,
        X: Any,
        y: Any = None,
        cv: Any = 3,
        n_iter: int = 10,
        partition_random_seed: int = 0,
        *positional: Any,
        **named: Any,
    ) -> dict[str, Any]:
        """Search as `grid_search` does, on `n_iter` settings drawn from lists or distributions."""
        drawn = ParameterSampler(param_distributions, n_iter, random_state=partition_random_seed)
        return self._search(drawn, X, y, cv, partition_random_seed, *positional, **named)

    def select_features(self, *positional: Any, **named: Any) -> NoReturn:
        """Raise an error that points to scikit-learn's `RFE`, which works with this estimator."""
        raise UnsupportedConfigError(
            "select_features is not supported; use sklearn.feature_selection.RFE, or select with "
            "the host and list the other columns in ignored_features"
        )

    def _search(
        self,
        settings: Iterable[Mapping[str, Any]],
        X: Any,
        y: Any,
        cv: Any,
        partition_random_seed: int = 0,
        calc_cv_statistics: bool = True,
        search_by_train_test_split: bool = True,
        refit: bool = True,
        shuffle: bool = True,
        stratified: bool | None = None,
        train_size: float = 0.8,
        verbose: Any = True,
        plot: bool = False,
        plot_file: str | None = None,
        log_cout: Any = None,
        log_cerr: Any = None,
    ) -> dict[str, Any]:
        """Run a search. The parameters from `cv` on are CatBoost's, in its order."""
        if plot or plot_file:
            warn("no plot is drawn; plot the result's cv_results")
        pool = X if isinstance(X, Pool) else self._training_pool(X, y)
        labels, seed = pool.get_label(), partition_random_seed
        queries = pool.get_group_id_hash()
        has_classes = (
            estimator_task(self) == "classification" and np.ndim(labels) == 1 and queries is None
        )
        stratifies = has_classes if stratified is None else stratified
        if cv is None or isinstance(cv, int):
            folds = cv_folds(
                pool,
                fold_count=cv,
                stratified=stratifies,
                partition_random_seed=seed,
                shuffle=shuffle,
            )
        else:
            folds = list(cv.split(labels, labels, queries) if hasattr(cv, "split") else cv)
        search_folds = folds
        if search_by_train_test_split:
            strata = labels if stratifies and shuffle else None
            units = np.arange(len(labels)) if queries is None else pd.unique(queries)
            train, test = train_test_split(
                units, train_size=train_size, random_state=seed, shuffle=shuffle, stratify=strata
            )
            if queries is not None:
                train, test = (np.flatnonzero(np.isin(queries, part)) for part in (train, test))
            search_folds = [(train, test)]

        # The refit keeps all its trees, so the last stage counts. On its one split, CatBoost goes
        # by the best stage, and so prefers the settings that overfit.
        uses_best_stage = search_by_train_test_split and self.mode == "reference"
        trials, refusals = [], []
        for number, setting in enumerate(settings):
            try:
                rank, score, results = self._evaluate_setting(
                    setting, pool, search_folds, uses_best_stage
                )
            except UnsupportedConfigError as error:  # CatBoost passes over such a setting too.
                refusals.append(f"{setting}: {error}")
                continue
            trials.append((rank, number, score, setting, results))
            if verbose and number % int(verbose) == 0:
                _, best_number, best_score, *_ = min(trials)
                line = f"{number}:\tloss: {score:.7f}\tbest: {best_score:.7f} ({best_number})"
                print(line, file=log_cout, flush=True)
        if not trials:
            raise UnsupportedConfigError("no setting can be trained: " + "".join(refusals[:1]))
        if refusals:
            warn(f"{len(refusals)} setting(s) were passed over, first {refusals[0]}")
        *_, best, results = min(trials)
        outcome = {"params": dict(best)}
        if calc_cv_statistics or not search_by_train_test_split:
            if search_folds is not folds:
                _, _, results = self._evaluate_setting(best, pool, folds)
            outcome["cv_results"] = results
        if refit:
            self.set_params(**best).fit(X, y, verbose=False)
        return outcome

    def _evaluate_setting(
        self, setting: Mapping[str, Any], pool: Pool, folds: Any, uses_best_stage: bool = False
    ) -> tuple[float, float, dict[str, list[Any]]]:
        """Return a setting's rank, which is lower for a better one, its score and its `cv` table.

        The score is that of the last stage or, with `uses_best_stage`, of the best.
        """
        trial = clone(self).set_params(**setting)
        host, options = host_config(trial), trial.get_params(deep=False)
        del options["host"]
        changes: dict[str, Any] = {"verbose": False}
        if "loss_function" not in GivenParameters(host.get_params()):
            labels = np.asarray(pool.get_label())
            changes["loss_function"] = default_loss(
                estimator_task(self), count_columns(labels), len({*labels.flat})
            )
        config = GivenParameters(host.get_params(deep=False)).overridden(changes)
        models = fit_folds(pool, config, folds, options)
        results, metric = summarise(models), next(iter(models[0].evals_result_["validation"]))
        curve = results[f"test-{metric}-mean"]
        known = models[0].ensemble_.host_settings
        score = (
            best_scores({"": {metric: curve}}, known)[""][metric] if uses_best_stage else curve[-1]
        )
        rank = -score if metric in known["maximised_metrics"] else score
        return np.inf if np.isnan(rank) else rank, score, results

    def _training_pool(self, X: Any, y: Any) -> Pool:
        listed = GivenParameters(host_config(self).get_params(deep=False)).get("cat_features", ())
        table = read_training_table(
            X, categorical=listed, key_function=KEY_FUNCTION, missing_values=self.missing_values
        )
        return table_pool(table, label=np.ravel(y) if count_columns(y) == 1 else np.asarray(y))
