"""Threads, forks, signals and installs, each in a process of its own."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import ternplug

pytestmark = pytest.mark.slow
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import numpy as np
import ternplug

def table(n_rows):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n_rows, 4)), rng.integers(0, 20, n_rows)])
    return X, (abs(X[:, 0]) < 0.6) + X[:, 4] % 2 + rng.normal(0, 0.1, n_rows)

def config(n_stages=10, thread_count=2, **parameters):
    from catboost import CatBoostRegressor

    parameters = {"learning_rate": 0.5, "depth": 3, "verbose": 0, "cat_features": [4]} | parameters
    return CatBoostRegressor(n_stages, thread_count=thread_count, **parameters)

def predictions(host, n_rows=70_000):  # enough rows for a second thread to get some
    X, y = table(n_rows)
    return ternplug.wrap(host).fit(X, y).predict(X)
"""


def command(script):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]


def run(script, folder, **environment):
    """The script's output. It must succeed, and leave nothing in its working folder."""
    before = set(folder.iterdir())
    done = subprocess.run(
        command(script),
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert set(folder.iterdir()) == before
    return done.stdout.splitlines()


def test_two_fits_in_two_threads_match_fits_made_alone(tmp_path):
    script = """
        import sys
        from concurrent.futures import ThreadPoolExecutor

        streams = sys.stdout, sys.stderr
        hosts = [config(random_seed=seed) for seed in (1, 2)]
        with ThreadPoolExecutor(2) as pool:  # first, so that kernels are loaded concurrently too
            together = list(pool.map(predictions, hosts))
        print(np.array_equal(together, list(map(predictions, hosts))), np.array_equal(*together))
        print(streams == (sys.stdout, sys.stderr))
    """
    assert run(script, tmp_path) == ["True False", "True"]


@on_posix
def test_a_forked_child_fits_after_its_parent_has(tmp_path):
    script = """
        import multiprocessing
        from xgboost import XGBRegressor

        hosts = [config(), XGBRegressor(n_estimators=3, n_jobs=2)]
        in_parent = list(map(predictions, hosts))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for host, expected in zip(hosts, in_parent):
                print(np.array_equal(pool.apply_async(predictions, [host]).get(60), expected))
    """
    assert run(script, tmp_path) == ["True", "True"]


def test_a_read_only_install_without_a_home_compiles_in_memory(tmp_path):
    install = tmp_path / "install"
    package = shutil.copytree(
        Path(ternplug.__file__).parent,
        install / "ternplug",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file where each cache folder would go stops even root, which permissions do not.
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    nowhere = str(package / "__pycache__" / "home")
    script = """
        X, y = table(500)
        print(ternplug.__file__, ternplug.wrap(config()).fit(X, y).score(X, y) > 0.8)
    """
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    output = run(script, tmp_path, PYTHONPATH=str(install), **folders)
    assert output == [f"{package / '__init__.py'} True"]
    assert not list(tmp_path.rglob("*.nbi"))


@on_posix
def test_ctrl_c_stops_a_fit_within_two_seconds_and_the_next_fit_works(tmp_path):
    script = """
        import signal, threading

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        before = predictions(config())
        try:
            predictions(config(100_000, depth=6, verbose=1), n_rows=200_000)
        except KeyboardInterrupt:
            print("interrupted with", threading.active_count(), "thread", flush=True)
        print(np.array_equal(predictions(config()), before))
    """
    with subprocess.Popen(command(script), cwd=tmp_path, stdout=subprocess.PIPE, text=True) as fit:
        try:
            next(line for line in fit.stdout if line.startswith("3:"))
            fit.send_signal(signal.SIGINT)
            sent = time.monotonic()
            report = next(line for line in fit.stdout if line.startswith("interrupted"))
            assert time.monotonic() - sent < 2
            assert (report, fit.stdout.read()) == ("interrupted with 1 thread\n", "True\n")
        finally:
            fit.kill()


def test_the_hosts_thread_count_is_respected_and_changes_no_bit(tmp_path):
    script = """
        import threading, time
        from xgboost import XGBRegressor

        def watch(host):
            predictions(host)  # libraries start their own threads when they are first used
            counts = [1]
            threading.setprofile(lambda *_: counts.append(threading.active_count()))
            everyones, mine = time.process_time(), time.thread_time()
            result = predictions(host)
            mine, everyones = time.thread_time() - mine, time.process_time() - everyones
            return result, max(counts), mine / everyones

        for hosts in (
            [config(thread_count=count) for count in (1, 2)],
            [XGBRegressor(n_estimators=10, n_jobs=count) for count in (1, 2)],
        ):
            (one, n_alone, share), (two, n_together, _) = map(watch, hosts)
            print(n_alone, n_together, share > 0.8, np.array_equal(one, two))
    """
    assert run(script, tmp_path) == ["1 2 True True"] * 2


@on_posix
def test_absurd_memory_is_refused_at_once_with_the_estimate(tmp_path):
    script = """
        import re, resource, time

        host, (X, y) = config(1000), table(20_000)
        ternplug.wrap(config(1)).fit(X, y)
        before, started = resource.getrusage(resource.RUSAGE_SELF), time.process_time()
        try:
            ternplug.wrap(host, arity=3, levels=16).fit(X, y)
        except ternplug.UnsupportedConfigError as error:
            print(bool(re.search(r"depth 16 .* about [0-9,.]+ GiB", str(error))))
        after = resource.getrusage(resource.RUSAGE_SELF)
        print(time.process_time() - started < 2, after.ru_maxrss < 1.2 * before.ru_maxrss)
    """
    assert run(script, tmp_path) == ["True", "True True"]


def test_bad_derivatives_from_a_hook_are_an_error_that_names_the_stage(tmp_path):
    script = """
        import re
        from xgboost import XGBRegressor

        def derivatives(y, margin, spoil):
            gradient, hessian = margin - y, np.ones_like(margin)
            # The margins are all equal until the first tree is added.
            return spoil(gradient, hessian) if np.ptp(margin) else (gradient, hessian)

        class Hook:
            def calc_ders_range(self, margin, y, _weights):
                return -np.column_stack(derivatives(np.asarray(y), np.asarray(margin), spoil))

        for spoil in (
            lambda g, h: (g * np.nan, h),
            lambda g, h: (g, h * np.inf),
            lambda g, h: (g[1:], h[1:]),
        ):
            for host in (
                config(loss_function=Hook(), eval_metric="RMSE", has_time=True),
                XGBRegressor(objective=lambda y, margin: derivatives(y, margin, spoil)),
            ):
                try:
                    predictions(host, n_rows=500)
                except ValueError as error:
                    print(re.findall(r"stage \\d+", str(error)) or error)
    """
    assert run(script, tmp_path) == ["['stage 1']"] * 6


def test_without_xgboost_catboost_works_and_xgboost_says_what_to_install(tmp_path):
    script = """
        import sys

        sys.modules["xgboost"] = None  # from here on it can be neither found nor imported
        X, y = table(500)
        model = ternplug.wrap(config()).fit(X, y)
        print(np.allclose(model.to_host().predict(model.to_host_input(X)), model.predict(X)))
        for ask in ("ternplug.host.load_host('xgboost')", "import ternplug_xgboost"):
            try:
                exec(ask)
            except ImportError as error:
                print("pip install" in str(error) and "xgboost" in str(error))
    """
    assert run(script, tmp_path) == ["True"] * 3


def test_the_order_of_imports_does_not_matter(tmp_path):
    script = """
        import {}

        X, y = table(500)
        native = xgboost.XGBRegressor(n_estimators=3, n_jobs=2)
        print([predictions(host, 500).sum() for host in (config(), native)])
        print(native.fit(X, y).score(X, y))
    """
    modules = ["ternplug.estimators", "catboost", "xgboost"]
    first, last = (run(script.format(", ".join(o)), tmp_path) for o in (modules, modules[::-1]))
    assert first == last
    assert len(first) == 2


def test_a_cached_kernel_is_not_used_once_a_subroutine_in_another_file_has_changed(tmp_path):
    package = shutil.copytree(
        Path(ternplug.__file__).parent,
        tmp_path / "install" / "ternplug",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    script = """
        from ternplug.objectives.pointwise import gamma

        loss = np.zeros(1)
        gamma().loss_kernel(np.zeros(1), np.ones(1), np.ones(1), loss)
        print(loss[0])
    """
    folders = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(package / "cache")}
    assert run(script, tmp_path, **folders) == ["1.0"]
    with (package / "objectives" / "elementary.py").open("a") as source:
        source.write("\nexp = inlined(lambda x: 2.0)\n")
    assert run(script, tmp_path, **folders) == ["2.0"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_kernel_cache_costs_only_a_compilation(tmp_path, suffix):
    script = """
        from ternplug.objectives.pointwise import gamma

        loss = np.zeros(1)
        gamma().loss_kernel(np.zeros(1), np.ones(1), np.ones(1), loss)
        print(loss[0])
    """
    (tmp_path / "cache").mkdir()
    run(script, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    (file,) = (tmp_path / "cache").rglob(f"*gamma*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    assert run(script, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["1.0"]
    assert max(each.stat().st_size for each in file.parent.glob(f"*gamma*.{suffix}")) > 100


def test_a_failed_write_to_the_kernel_cache_never_leads_to_other_code(tmp_path):
    source = "from ternplug.compute.kernels import kernel\n"
    source += "@kernel\ndef first(v):\n    return v[0] + 0.0\n"
    script = """
        import sys
        from numba.core.caching import IndexDataCacheFile

        sys.path.insert(0, ".")
        from a_kernel import first

        if {is_full}:
            IndexDataCacheFile._save_data = lambda *_: open("/no/room", "w")
        print(first(np.ones(1, "{dtype}")))
    """
    (tmp_path / "__pycache__").mkdir()
    # The first release leaves code for integers, which the second must never take for its own.
    for release, dtype, is_full in [
        (1, "int64", False),
        (2, "float64", True),
        (0, "float64", False),
    ]:
        if release:
            (tmp_path / "a_kernel.py").write_text(source + "#" * release)
        assert run(script.format(is_full=is_full, dtype=dtype), tmp_path) == ["1.0"]


def test_kernels_run_as_plain_python_and_give_the_compiled_model(tmp_path):
    script = """
        from xgboost import XGBClassifier

        X, y = table(300)
        hosts = [(config(3, border_count=8), y), (XGBClassifier(n_estimators=2, max_bin=8), y > 1)]
        for host, target in hosts:
            print(*ternplug.wrap(host, arity=3).fit(X, target).predict_margin(X))
    """
    compiled, plain = (
        np.loadtxt(run(script, tmp_path, NUMBA_DISABLE_JIT=flag)) for flag in ("0", "1")
    )
    assert compiled.std(axis=1).min() > 0.1
    np.testing.assert_allclose(plain, compiled, atol=1e-6)


def test_a_second_process_compiles_into_the_cache_and_its_failure_costs_only_time(tmp_path):
    script = """
        import sys
        from ternplug.compute.background import compiling_meanwhile
        from ternplug.compute.kernels import needs_compiling
        from ternplug.objectives.pointwise import gamma

        kernel, arguments = gamma().loss_kernel, [np.ones(1)] * 4
        for sys.executable in ("/nowhere/python", sys.executable):
            with compiling_meanwhile(kernel, *arguments):
                pass
            print(needs_compiling(kernel, arguments), len(kernel.overloads))
    """
    (tmp_path / "cache").mkdir()
    assert run(script, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["True 0", "False 0"]


def test_a_processor_without_vector_instructions_gets_the_same_model(tmp_path):
    script = "print(*predictions(config(), 3000))"
    (tmp_path / "cache").mkdir()
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    found = run(script, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"), **plain)
    np.testing.assert_allclose(np.loadtxt(found), np.loadtxt(run(script, tmp_path)), atol=1e-6)
