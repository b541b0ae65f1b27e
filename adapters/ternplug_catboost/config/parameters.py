"""Every parameter of CatBoost's estimators and of their `fit`, and how ternplug treats it."""

from functools import partial

from ternplug.adapter_kit import Rule, main_names, spellings_in

GPU_SETTINGS = (
    "devices device_config gpu_ram_part pinned_memory_size gpu_cat_features_storage data_partition"
)
# CatBoost has these statistics only on a GPU. Each trains as the nearest that it has on a CPU.
_GPU_STATISTICS = {
    "FeatureFreq": "Counter",
    "FloatTargetMeanValue": "BinarizedTargetMeanValue",
    "CtrBorderType=Median": "CtrBorderType=Uniform",
}

RULES = (
    # Boosting.
    Rule("iterations|n_estimators|num_boost_round|num_trees", "honoured", choice="stages"),
    Rule("learning_rate|eta", "honoured", choice="learning rate"),
    Rule("l2_leaf_reg|reg_lambda", "honoured", choice="l2"),
    Rule("boost_from_average", "honoured", choice="start", neutral=(True,)),
    Rule(
        "loss_function|objective",
        "honoured",
        "those listed above, and hooks",
        substitutes={"PairLogitPairwise": "PairLogit", "YetiRankPairwise": "YetiRank"},
    ),
    Rule("random_seed|random_state", "honoured", "seeds ternplug's own generator"),
    Rule("thread_count", "honoured", "at most the machine's cores", is_resolved=False),
    Rule("leaf_estimation_iterations", "honoured", choice="leaf steps"),
    Rule(
        "leaf_estimation_method",
        "honoured",
        substitutes={"Simple": "Gradient"},
        choice="leaf steps",
    ),
    Rule(
        "leaf_estimation_backtracking",
        "honoured",
        substitutes={"Armijo": "AnyImprovement"},
        choice="leaf steps",
    ),
    # Trees.
    Rule(
        "depth|max_depth",
        "honoured",
        "`arity` and `levels` turn it into ternary levels",
        choice="depth",
    ),
    Rule("grow_policy", "honoured", substitutes={"Region": "Depthwise"}, choice="growth"),
    Rule("max_leaves|num_leaves", "honoured", choice="depth"),
    Rule(
        "min_data_in_leaf|min_child_samples",
        "honoured",
        "also the least rows in each branch of a ternary split",
        choice="sample",  # The limit counts sampled rows.
        neutral=(1,),
    ),
    Rule(
        "score_function",
        "honoured",
        substitutes=dict.fromkeys(("SolarL2", "LOOL2", "SatL2"), "L2"),
        choice="score",
    ),
    Rule(
        "monotone_constraints",
        "honoured",
        "by ternplug's own bounds on leaves, without shrinking earlier trees",
    ),
    Rule("ignored_features", "honoured"),
    # Randomness.
    Rule("bootstrap_type", "honoured", substitutes={"Poisson": "Bernoulli"}, choice="sample"),
    Rule("subsample mvs_reg", "honoured", choice="sample"),
    Rule("bagging_temperature", "honoured", "read by the Bayesian bootstrap only", choice="sample"),
    Rule("rsm|colsample_bylevel", "honoured", choice="column sample"),
    Rule("random_strength", "honoured", choice="noise"),
    # Numbers and categories.
    Rule(
        "border_count|max_bin feature_border_type per_float_feature_quantization",
        "honoured",
        choice="borders",
    ),
    Rule("input_borders output_borders", "honoured", choice="borders", is_resolved=False),
    Rule("nan_mode", "honoured"),
    Rule("one_hot_max_size", "honoured", choice="one-hot"),
    Rule("model_size_reg", "honoured", choice="size penalty"),
    Rule("cat_features", "honoured", is_resolved=False),
    Rule(
        "simple_ctr combinations_ctr ctr_description",
        "honoured",
        substitutes=_GPU_STATISTICS,
        choice="statistics",
    ),
    Rule("ctr_target_border_count", "honoured", choice="statistics"),
    Rule(
        "max_ctr_complexity",
        "honoured",
        "combinations are of categorical columns, from a pool chosen before training",
        choice="combinations",
    ),
    Rule("has_time", "honoured", neutral=(False,)),
    # Classes and rows.
    Rule("class_weights scale_pos_weight auto_class_weights", "honoured"),
    Rule(
        "class_names classes_count target_border sample_weight baseline eval_set init_model "
        "column_description group_id group_weight pairs pairs_weight",
        "honoured",
        is_resolved=False,
    ),
    # Metrics, stopping and output.
    Rule(
        "eval_metric custom_metric|custom_loss use_best_model best_model_min_trees od_type "
        "od_wait|early_stopping_rounds od_pval",
        "honoured",
    ),
    Rule(
        "metric_period verbose|verbose_eval|silent|logging_level callbacks log_cout metadata",
        "honoured",
        is_resolved=False,
    ),
    Rule(
        "task_type",
        "approximated",
        "trains on the CPU, with the CPU's defaults",
        exact=("CPU",),
        is_resolved=False,
    ),
    Rule("boosting_type", "approximated", "trains as Plain", exact=("Plain",), is_resolved=False),
    Rule(
        "posterior_sampling langevin diffusion_temperature model_shrink_rate",
        "approximated",
        "plain boosting, without noise on gradients or shrinking of earlier trees",
        exact=(0,),
        choice="decay",
    ),
    Rule("sampling_frequency", "approximated", "rows are drawn once per tree", exact=("PerTree",)),
    Rule(
        "sampling_unit",
        "approximated",
        "rows are drawn one by one",
        exact=("Object",),
        is_resolved=False,
    ),
    Rule(
        "random_score_type",
        "approximated",
        "the noise on scores is normal",
        exact=("NormalWithModelSizeDecrease",),
        is_resolved=False,
    ),
    Rule(
        "per_feature_ctr",
        "approximated",
        "every column gets the statistics of `simple_ctr`",
        is_resolved=False,
    ),
    Rule(
        "counter_calc_method",
        "approximated",
        "only training rows are counted",
        exact=("SkipTest",),
    ),
    Rule(
        "ctr_leaf_count_limit",
        "approximated",
        "beyond the commonest so many, categories read as unseen",
    ),
    Rule(
        "eval_fraction",
        "approximated",
        "the rows are drawn by ternplug's own generator, or are the latest under `time`; "
        "`groups` stay whole",
        exact=(0,),
        is_resolved=False,
    ),
    Rule(
        GPU_SETTINGS,
        "without effect",
        "no GPU is used",
        is_resolved=False,
    ),
    Rule(
        "plot plot_file",
        "without effect",
        "no chart is drawn; plot `evals_result_`",
        exact=(False,),
        is_resolved=False,
        warns=True,
    ),
    Rule(
        "save_snapshot",
        "without effect",
        "no snapshot is written or read; train in parts with `init_model`",
        exact=(False,),
        is_resolved=False,
        warns=True,
    ),
    Rule(
        "allow_writing_files train_dir name log_cerr snapshot_file snapshot_interval",
        "without effect",
        "training writes no files",
        is_resolved=False,
    ),
    Rule(
        "used_ram_limit dev_score_calc_obj_block_size dev_efb_max_buckets "
        "sparse_features_conflict_fraction fold_permutation_block final_ctr_computation_mode "
        "store_all_simple_ctr callback permutation_count bayesian_matrix_reg "
        "force_unit_auto_pair_weights pool_metainfo_options",
        "without effect",
        "concerns the workings of CatBoost's own learner",
        is_resolved=False,
    ),
    Rule(
        "fold_len_multiplier approx_on_full_history model_shrink_mode penalties_coefficient "
        "ctr_history_unit",
        "without effect",
        "tunes a method that is approximated or refused",
        is_resolved=False,
    ),
    Rule(
        "allow_const_label", "without effect", "a classifier needs two classes", is_resolved=False
    ),
    Rule(
        "text_features embedding_features tokenizers dictionaries feature_calcers text_processing",
        "refused",
        "turn text and embeddings into numeric columns first",
    ),
    Rule(
        "feature_weights first_feature_use_penalties per_object_feature_penalties",
        "refused",
        "remove it, and list unwanted columns in `ignored_features`",
    ),
    Rule("fixed_binary_splits", "refused", "remove it, or train a model for each value"),
    Rule("graph subgroup_id", "refused", "remove it, or train with CatBoost itself"),
)

RULE_OF = {name: rule for rule in RULES for name in rule.all_names}
MAIN_NAME = main_names(RULES)
spellings = partial(spellings_in, MAIN_NAME)
