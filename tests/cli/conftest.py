import json
from pathlib import Path
from typing import NamedTuple

import pytest

from ternplug.cli import demo, main
from tests.cli.lines import QUICK


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def loans():
    X, y = demo.generate_loans(400)
    return X.astype({"employer": str, "purpose": str}).assign(defaulted=y)


@pytest.fixture
def run(loans, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    loans.to_csv("loans.csv", index=False)
    Path("quick.json").write_text(json.dumps(QUICK | {"thread_count": 1}))

    def run(line, status=0):
        result = Result(main(line.split()), *capfd.readouterr())
        assert result.status == status, result.err
        return result

    return run
