import ast
import inspect
import subprocess
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import pytest

import ternplug


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, ternplug; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "ternplug" in modules
    assert not {"numpy", "numba", "pandas", "sklearn", "catboost", "xgboost"} & set(modules)


@pytest.mark.parametrize("name", ternplug.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert getattr(ternplug, name).__name__ == name
    assert getattr(ternplug, name).__doc__
    assert name in dir(ternplug)


def test_the_version_is_the_distributions():
    assert ternplug.__version__ == version("ternplug")


def test_other_names_are_absent():
    assert not hasattr(ternplug, "estimator_of")


def test_wrap_takes_and_passes_on_all_that_the_estimators_take():
    _, *of_wrap = inspect.signature(ternplug.wrap).parameters.values()
    _, *of_estimator = inspect.signature(ternplug.TernaryClassifier).parameters.values()
    assert of_wrap == of_estimator

    from catboost import CatBoostClassifier

    options = {parameter.name: object() for parameter in of_wrap}
    assert options.items() <= ternplug.wrap(CatBoostClassifier(), **options).get_params().items()


def test_constants_that_kernels_read_come_from_modules_that_the_cache_watches():
    root = Path(ternplug.__file__).parent
    watched = {
        path for path in root.rglob("*.py") if "ternplug.compute.kernels" in path.read_text("utf-8")
    }
    for path in watched:
        module = ast.parse(path.read_text("utf-8"))
        compiled = [f for f in module.body if isinstance(f, ast.FunctionDef) and f.decorator_list]
        read = {node.id for f in compiled for node in ast.walk(f) if isinstance(node, ast.Name)}
        for line in (line for line in module.body if isinstance(line, ast.ImportFrom)):
            if any(name.name.isupper() and name.name in read for name in line.names):
                source = root.parent.joinpath(*line.module.split(".")).with_suffix(".py")
                assert source in watched, f"{path.name} reads a constant of {line.module}"


def test_no_two_classes_share_a_name():
    """Each adapter's estimators keep the names of the core's, under which users know them."""
    roots = (Path(__file__).parents[1] / name for name in ("ternplug", "adapters"))
    modules = (ast.parse(path.read_text("utf-8")) for root in roots for path in root.rglob("*.py"))
    classes = (node for each in modules for node in ast.walk(each) if type(node) is ast.ClassDef)
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert {name for name, count in counts.items() if count > 1} == {
        "TernaryClassifier",
        "TernaryRanker",
        "TernaryRegressor",
    }
