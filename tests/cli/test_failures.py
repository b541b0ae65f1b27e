"""Outputs that cannot be written, and memory that runs out."""

import errno
import os
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pyarrow as pa
import pytest
from catboost import CatBoostError
from xgboost.core import XGBoostError

from tests.cli.lines import COMPARE, FIT

ON_POSIX = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and mode bits")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@ON_POSIX
@pytest.mark.parametrize("command", [f"{FIT} -o", f"{COMPARE} --html", "rewrite m.cbm -o"])
@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("pipe", "not a regular file"),
        (".", "it is a folder"),
        ("loans.csv/out", "Not a directory"),
        ("dangling", "there is no folder"),
        ("loop", "symbolic links"),
        pytest.param("n" * 300, "too long", id="long"),
    ],
)
def test_an_output_is_refused_before_anything_is_read(run, command, output, cause):
    os.mkfifo("pipe")
    Path("dangling").symlink_to("gone/out")
    Path("loop").symlink_to("loop")
    before = sorted(Path().iterdir())
    result = run(f"{command} {output}", status=2)
    (message,) = result.err.splitlines()
    assert message.startswith(f"error: cannot write {output}: ")
    assert cause in message
    assert (result.out, sorted(Path().iterdir())) == ("", before)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("os.mkdir", errno.EROFS),
        ("os.mkdir", errno.EACCES),
        ("pathlib.Path.write_bytes", errno.ENOSPC),
    ],
)
def test_the_file_system_is_asked_and_not_the_permission_bits(run, monkeypatch, call, code):
    monkeypatch.setattr(call, raising(OSError(code, os.strerror(code))))
    result = run(FIT, status=2)
    assert result.err.startswith(f"error: cannot write model.tern: {os.strerror(code)}")
    assert result.out == ""


@ON_POSIX
def test_a_link_to_a_file_yet_to_be_made_is_followed(run):
    Path("model.tern").symlink_to("v2.tern")
    run(FIT)
    assert Path("v2.tern").read_bytes().startswith(b"TERNPLUG")


def test_the_check_leaves_an_earlier_output_as_it_was(run):
    Path("model.tern").write_text("earlier")
    run(f"{FIT} --cat nope", status=2)
    assert Path("model.tern").read_text() == "earlier"


@pytest.mark.parametrize("step", ["pandas.read_csv", "ternplug.fitting.running.Booster"])
@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        pa.ArrowMemoryError("malloc of size 64 failed"),
        pa.ArrowException("Unknown error: std::bad_alloc"),
        CatBoostError("bad allocation"),
        XGBoostError("std::bad_alloc\nStack trace:\n  [bt] (0) libxgboost.so"),
        OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)),
    ],
    ids=lambda error: type(error).__name__,
)
def test_running_out_of_memory_is_one_line(run, monkeypatch, step, error):
    monkeypatch.setattr(step, raising(error))
    (message,) = run(FIT, status=2).err.splitlines()
    assert message.startswith("error: out of memory")


def test_a_killed_worker_is_one_line(run, monkeypatch):
    monkeypatch.setattr("ternplug.comparison.api.run_folds", raising(BrokenProcessPool()))
    assert "fewer --jobs" in run(COMPARE, status=2).err


def test_other_errors_are_not_taken_for_it(run, monkeypatch):
    assert "no column 'bad_alloc'" in run(f"{FIT} --cat bad_alloc", status=2).err
    monkeypatch.setattr("ternplug.fitting.running.Booster", raising(KeyError("a defect")))
    with pytest.raises(KeyError, match="a defect"):
        run(FIT)
