"""What becomes of each of XGBoost's parameters. Settings, errors and docs all come from here."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ternplug.adapter_kit import Rule, main_names, spellings_in
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.plan import Setting

# These parameters are passed to XGBoost, which resolves and checks them.
_BOOSTER_RULES = (
    Rule("objective num_class num_target base_score boost_from_average", "honoured"),
    Rule("eval_metric disable_default_eval_metric", "honoured", "XGBoost computes the metrics"),
    Rule("learning_rate|eta max_leaves grow_policy max_bin", "honoured"),
    Rule("max_depth", "honoured", "`arity=3` converts it to ternary levels"),
    Rule("gamma|min_split_loss", "honoured", "a ternary split pays it twice"),
    Rule("reg_lambda|lambda reg_alpha|alpha min_child_weight max_delta_step", "honoured"),
    Rule("max_cat_to_onehot max_cat_threshold", "honoured"),
    Rule("subsample", "honoured", "the sample chooses splits, and all rows fit the leaves"),
    Rule("colsample_bytree colsample_bylevel colsample_bynode", "honoured"),
    Rule("random_state|seed", "honoured", "seeds ternplug's own generator"),
    Rule(
        "scale_pos_weight tweedie_variance_power huber_slope quantile_alpha expectile_alpha "
        "aft_loss_distribution aft_loss_distribution_scale lambdarank_pair_method "
        "lambdarank_num_pair_per_sample lambdarank_normalization lambdarank_score_normalization "
        "ndcg_exp_gain",
        "honoured",
        "by the objectives and metrics that read them",
    ),
)

# Only the scikit-learn estimators read these.
_ESTIMATOR_RULES = (
    Rule("n_estimators early_stopping_rounds callbacks missing feature_types", "honoured"),
    Rule("enable_categorical", "without effect", "categorical columns always work"),
    Rule("importance_type", "without effect", "passed on to the exported estimator"),
    Rule("feature_weights", "approximated", "column sampling is uniform"),
)

_OTHER_RULES = (
    Rule("n_jobs|nthread", "honoured", "up to the machine's cores"),
    Rule("monotone_constraints", "honoured", "on numbers and ordered categories"),
    Rule("interaction_constraints", "honoured"),
    Rule("device", "honoured", values="cpu"),
    Rule("device", "approximated", "training runs on the CPU"),
    Rule("tree_method", "honoured", values="auto hist"),
    Rule("tree_method", "approximated", "trains as `hist` does", "exact approx gpu_hist"),
    Rule("tree_method", "refused", "use `hist`"),
    Rule("updater updater_seq", "honoured", values="grow_quantile_histmaker"),
    Rule("updater updater_seq", "refused", "leave it out to train as `hist` does"),
    Rule("sampling_method", "honoured", values="uniform"),
    Rule("sampling_method", "honoured", "minimal variance sampling", "gradient_based"),
    Rule("sampling_method", "refused", "use `uniform`"),
    Rule("booster", "honoured", values="gbtree"),
    Rule("booster", "approximated", "plain boosting, without dropout", "dart"),
    Rule("booster", "refused", "ternplug grows trees; use `gbtree`"),
    Rule("rate_drop one_drop", "honoured", values="0 0.0 false"),
    Rule("rate_drop one_drop", "approximated", "plain boosting, without dropout"),
    Rule("skip_drop sample_type normalize_type", "without effect", "there is no dropout"),
    Rule(
        "multi_strategy",
        "honoured",
        "an export has a tree for each output",
        "one_output_per_tree multi_output_tree",
    ),
    Rule("multi_strategy", "refused", "use `one_output_per_tree` or `multi_output_tree`"),
    Rule("num_parallel_tree", "honoured", values="1"),
    Rule("num_parallel_tree", "refused", "ternplug grows no forests; use more rounds"),
    Rule("process_type", "honoured", values="default"),
    Rule("process_type", "refused", "`ternplug.rewrite` refits a trained model"),
    Rule("lambdarank_unbiased", "honoured", values="0 false"),
    Rule("lambdarank_unbiased", "refused", "XGBoost does not hand out its bias; leave it out"),
    Rule(
        "refresh_leaf lambdarank_bias_norm feature_selector top_k tolerance max_row_perbatch",
        "without effect",
        "they belong to features that are refused",
    ),
    Rule(
        "verbosity validate_parameters seed_per_iteration sparse_threshold max_cached_hist_node "
        "debug_synchronize extmem_single_page fail_on_invalid_gpu_id use_rmm use_cuda_async_pool "
        "num_feature num_trees rng_state",
        "without effect",
        "they concern XGBoost's own machinery",
    ),
)

RULES = _BOOSTER_RULES + _ESTIMATOR_RULES + _OTHER_RULES

MAIN_NAME = main_names(RULES)
spellings = partial(spellings_in, MAIN_NAME)
_UNKNOWN = Rule("", "without effect", "XGBoost does not read it here")


def classify(parameters: Mapping[str, Any], *, of_estimator: bool) -> tuple[Setting, ...]:
    """Return a `Setting` for each parameter, or raise on one that is refused.

    A single warning names all the parameters that are approximated or unknown.
    """
    rules = RULES if of_estimator else _BOOSTER_RULES + _OTHER_RULES
    settings, caveats = [], []
    for name, value in parameters.items():
        rule = next((rule for rule in rules if rule.matches(name, value)), _UNKNOWN)
        message = f"{name}={value!r} is {rule.treatment}: {rule.note}"
        if rule.treatment == "refused":
            raise UnsupportedConfigError(message)
        if rule.treatment == "approximated" or rule is _UNKNOWN:
            caveats.append(message)
        settings.append(Setting(name, value, rule.treatment, rule.note))
    if caveats:
        warn("; ".join(caveats))
    return tuple(settings)


def booster_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are passed to XGBoost to resolve."""
    names = {name for rule in _BOOSTER_RULES for name in rule.all_names}
    return {name: value for name, value in parameters.items() if name in names}
