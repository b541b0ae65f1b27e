import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.data.keys import city64
from ternplug.data.schema import Column, Schema
from ternplug.data.table import Table
from ternplug.model.conditions import (
    Exceeds,
    IsIn,
    Lookup,
    LookupExceeds,
    Projection,
    Split,
    mix_keys,
)
from ternplug.model.wording import Wording, printable

AGE, DEBT, JOB, CITY = range(4)
SCHEMA = Schema(
    (
        Column("age", False, False),
        Column("debt", False, True),
        Column("job", True, True, ("cook", "nurse", "pilot")),
        Column("city", True, False, tuple(f"c{number}" for number in range(99))),
    ),
    "city64",
    is_named=True,
)


def among(column, *labels):
    return IsIn(column, tuple(sorted(city64(labels).tolist())))


def lookup(name, edges, projection, bins=()):
    keys = np.array(sorted(dict(bins)), np.int64)
    values = np.array([dict(bins)[key] for key in keys], np.uint16)
    return Lookup(projection, keys, values, 0, name, np.array(edges))


def key_in_lookup(label):
    return mix_keys([city64([label])]).item()


RATE = lookup("target rate", [0.25, 0.5], Projection((CITY,)))
COUNT = lookup("count", [4.0], Projection((CITY,)))
PAIR = lookup("target rate", [0.5], Projection((JOB, CITY), (Exceeds(AGE, 30),)))
BY_JOB = lookup(
    "target rate", [0.5], Projection((JOB,)), {key_in_lookup("cook"): 1, key_in_lookup(None): 1}
)
JUST_UNDER_25 = float(np.nextafter(np.float32(25), np.float32(0)))


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        (Split.ladder(Exceeds(AGE, 25), Exceeds(AGE, 61)), "age ≤ 25 | 25 < age ≤ 61 | age > 61"),
        (Split.ladder(Exceeds(AGE, JUST_UNDER_25)), "age < 25 | age ≥ 25"),
        (Split.ladder(Exceeds(AGE, 0.35500002)), "age ≤ 0.355 | age > 0.355"),
        (Split.ladder(Exceeds(AGE, -1e-45)), "age < 0 | age ≥ 0"),
        (Split.ladder(Exceeds(DEBT, 0.5, True)), "debt ≤ 0.5 | debt > 0.5 or missing"),
        (Split.ladder(Exceeds(DEBT, np.inf, True)), "debt not missing | debt missing"),
        (
            Split.ladder(Exceeds(DEBT, float(np.finfo(np.float32).min)), Exceeds(DEBT, 2)),
            "debt missing | debt ≤ 2 | debt > 2",
        ),
        (Split.ladder(among(JOB, "cook")), "job ≠ cook | job = cook"),
        (
            Split((among(JOB, "cook", "pilot"), among(JOB, None)), (0, 1, 2, 1)),
            "job not in {cook, pilot} and not missing | job in {cook, pilot} | job missing",
        ),
        (Split.ladder(IsIn(CITY, (7,))), "city ≠ #7 | city = #7"),
        (
            Split.ladder(LookupExceeds(BY_JOB, 0)),
            "job in {nurse, pilot} or unseen | job = cook or missing",
        ),
        (
            Split.ladder(LookupExceeds(RATE, 0), LookupExceeds(RATE, 1)),
            "target rate of city ≤ 0.25 | 0.25 < target rate of city ≤ 0.5 | "
            "target rate of city > 0.5",
        ),
        (
            Split((LookupExceeds(COUNT, 0), LookupExceeds(RATE, 1)), (2, 0, 2, 1)),
            "count of city > 4 and target rate of city ≤ 0.5 | "
            "count of city > 4 and target rate of city > 0.5 | count of city ≤ 4",
        ),
        (
            Split.ladder(LookupExceeds(PAIR, 0)),
            "target rate of job × city × (age > 30) ≤ 0.5 | "
            "target rate of job × city × (age > 30) > 0.5",
        ),
    ],
)
def test_branches_in_the_users_terms(split, expected):
    assert " | ".join(Wording(SCHEMA).branches(split)) == expected


@given(
    thresholds=st.lists(st.sampled_from([-2.5, 0.0, 7.0, JUST_UNDER_25]), min_size=2, max_size=2),
    branch_of=st.permutations([0, 1, 2, 1]),
    age=st.sampled_from([-3, -2.5, 0, 1, 7, 24.5, 25, 30]),
)
def test_a_number_meets_the_words_of_its_own_branch_only(thresholds, branch_of, age):
    split = Split(tuple(Exceeds(AGE, threshold) for threshold in thresholds), tuple(branch_of))
    as_python = {"≤": "<=", "≥": ">=", "age not missing": "True", "no rows": "False"}
    met = []
    for text in Wording(SCHEMA).branches(split):
        for words, code in as_python.items():
            text = text.replace(words, code)
        met.append(eval(text, {"age": age}))
    taken = split.branches(Table(SCHEMA, (np.float32([age]),), 1))
    assert np.flatnonzero(met).tolist() == taken.tolist()


def test_long_lists_are_cut():
    split = Split.ladder(among(CITY, "c1", "c2", "c3", "c4"))
    assert Wording(SCHEMA, max_labels=2).branches(split)[1] == "city in {c1, c2, 2 more}"


def test_control_characters_are_spelled_out():
    assert printable("Zürich\x1b[31m\n\u202e") == r"Zürich\x1b[31m\n\u202e"
