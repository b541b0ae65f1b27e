"""ternplug's estimators with CatBoost's own methods, which `wrappers` assembles from mixins."""
