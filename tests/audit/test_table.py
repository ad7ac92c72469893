import json
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.metrics import roc_auc_score

import foldwise as fw
from foldwise.errors import FoldwiseError

ROWS = 2_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_yesterdays_value_is_not_a_leak_but_tomorrows_is(random):
    table = pl.DataFrame({"day": range(ROWS), "y": random.normal(size=ROWS).cumsum()})
    table = table.with_columns(lag=pl.col("y").shift(), past=pl.col("y").shift().rolling_mean(7))
    assert fw.audit(table, "y", time="day").leaks == []
    assert fw.audit(table.with_columns(lead=pl.col("y").shift(-3)), "y", time="day").leaks == ["lead"]


def test_the_calendar_of_a_rising_target_is_not_a_copy(random):
    days = pl.date_range(date(2005, 1, 1), date(2024, 12, 1), "1mo", eager=True)
    table = pl.DataFrame({"day": days, "year": days.dt.year(), "y": random.uniform(0.1, 1, 240).cumsum()})
    table = table.with_columns(period=pl.col("year") * 100 + days.dt.month(), cents=pl.col("y") * 100)
    timed = fw.audit(table.with_columns(number=pl.int_range(240)), "y", time="day")
    assert (timed.leaks, timed.suspects) == (["cents"], ["number"])
    untimed = fw.audit(table, "y")
    assert (untimed.leaks, untimed.suspects) == (["cents"], ["day", "year", "period"])


def test_a_year_can_copy_a_target_that_is_a_year(random):
    built = random.integers(1950, 2020, ROWS)
    assert fw.audit({"decade": built // 10 * 10}, built).leaks == ["decade"]


def test_a_strong_cause_is_not_a_leak(random):
    a, b = random.normal(size=(2, ROWS))
    for y in (a + random.normal(0, 0.1, ROWS), 2 * a * b + random.normal(0, 0.05, ROWS)):
        assert fw.audit({"a": a, "b": b}, y).leaks == []


def test_a_countdown_is_not_a_leave_one_out_encoding(random):
    lives = random.integers(20, 60, 80)
    table = pl.DataFrame({"unit": np.repeat(range(80), lives), "cycle": np.concatenate([np.arange(n) for n in lives])})
    assert fw.audit(table, np.repeat(lives, lives) - table["cycle"].to_numpy()).leaks == []


def test_an_encoding_from_other_rows_is_not_a_leak(random):
    rates, key = random.uniform(0.05, 0.95, 200), random.integers(200, size=ROWS)
    assert fw.audit({"key": key, "rate": rates[key]}, random.random(ROWS) < rates[key]).leaks == []


def test_a_ratio_of_the_target_is_the_leak_and_its_divisor_is_kept(random):
    area = random.integers(30, 300, ROWS)
    price = (area * random.lognormal(8, 0.4, ROWS)).round()
    audit = fw.audit({"area": area, "rate": (price / area).round(2)}, price)
    assert (audit.leaks, audit.suspects) == (["rate"], ["area"])


def test_amounts_that_exclude_each_other_are_not_leaks(random):
    side, amount = random.integers(3, size=ROWS), random.integers(1, 99, ROWS)
    assert fw.audit({"gain": amount * (side == 0), "gained": side == 0}, amount * (side == 1)).leaks == []


def test_a_precondition_of_the_rare_class_is_not_a_leak(random):
    exempt = random.random(ROWS) < 0.48
    assert fw.audit({"exempt": exempt}, ~exempt & (random.random(ROWS) < 0.3)).leaks == []


def test_two_scores_decide_a_win(random):
    home, away, crowd = random.poisson(3, (3, ROWS))
    assert fw.audit({"home": home, "away": away, "crowd": crowd}, home > away).leaks == ["home", "away"]


def test_the_auc_of_a_question_agrees_with_scikit_learn(random):
    y = random.integers(2, size=10_000)
    x = 1.5 * y + random.normal(size=len(y))
    (finding,) = fw.audit({"x": x}, y).findings
    assert finding.verdict == "question"
    assert float(finding.evidence.split()[-1][:-1]) == pytest.approx(roc_auc_score(y, x), abs=0.015)


def test_test_labels_change_nothing_and_a_clean_split_is_clean(random):
    table = pl.DataFrame({"t": range(ROWS), "g": np.arange(ROWS) // 10, "x": random.normal(size=ROWS)})
    table = table.with_columns(y=random.integers(2, size=ROWS))
    train, test = table[:1_500], table[1_500:]
    for held_out in (test, test.drop("y"), test.with_columns(y=pl.col("x") > 0)):
        audit = fw.audit(train, "y", time="t", group="g", test=held_out)
        assert audit.findings == []
    assert [item.code for item in audit.checklist() if item.status == "question"] == ["L3.3"]


def test_an_undeclared_entity_on_both_sides_is_a_question(random):
    person, (height, age, level) = random.integers(150, size=ROWS), random.normal(size=(3, 150))
    table = pl.DataFrame({"person": person, "height": height[person], "age": age[person]})
    table = table.with_columns(x=random.normal(size=ROWS), y=level[person] + random.normal(0, 0.5, ROWS))
    findings = fw.audit(table[:1_500], "y", test=table[1_500:]).findings
    assert [(f.verdict, "person" in f.fix) for f in findings if f.kind == "shared entities"] == [("question", True)]


def test_every_form_of_the_result(random):
    y = random.integers(2, size=200)
    audit = fw.audit(pl.DataFrame({"<b>": y, "x": random.normal(size=200)}).to_pandas(), y)
    assert json.loads(json.dumps(audit.to_dict()))["leaks"] == ["<b>"]
    assert audit.to_frame().select("columns", "verdict").rows() == [(["<b>"], "leak")]
    assert "leak: <b> (copy)" in str(audit)
    assert "<b>" not in audit._repr_html_()
    assert [item.found for item in audit.checklist()] == [0, 0, 0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "Y"}, "Did you mean 'y'"),
        ({"y": [1, 2]}, "3 rows, but y has 2"),
        ({"y": [1, 1, None]}, "two different values"),
        ({"time": "word"}, "must hold numbers, or dates"),
        ({"group": "y"}, "other than the target"),
        ({"task": "ranking"}, "unknown"),
        ({"y": "word", "task": "regression"}, "holds text"),
        ({"test": pl.DataFrame({"x": [1]})}, "lacks 'word'"),
    ],
)
def test_bad_input_is_named(options, message):
    table = pl.DataFrame({"x": [1, 2, 3], "word": ["a", "b", "c"], "y": [0, 1, 0]})
    with pytest.raises(FoldwiseError, match=message):
        fw.audit(table, **{"y": "y", **options})


@pytest.mark.filterwarnings("error")
@settings(max_examples=20)
@given(st.sampled_from([2, 3, 7, 25, 60, 400]), st.sampled_from([2, 3, 1_000]), st.integers(0, 999), st.booleans())
def test_odd_columns_unrelated_to_the_target_are_never_leaks(rows, classes, seed, with_roles):
    random = np.random.default_rng(seed)
    pools = {
        "extreme": [np.inf, -np.inf, np.nan, 1e308, 0.0, 1e-300],
        "only_infinite": [np.inf, np.nan],
        "huge": [2**62, 2**62 + 1, -5, None],
        "constant": [14.62],
        "empty": [None],
        "flag": [True, False, None],
        "text": ["", "a", "1", None],
        "numerals": ["1", "2.5", "nan", None],
        "day": [date(2020, 1, 1), date(1900, 5, 5), None],
        "span": [timedelta(1), timedelta(9)],
        "money": [Decimal("1.10"), Decimal("2.25")],
        "list": [[1], [2, 3]],
    }
    table = pl.DataFrame(
        {name: [pool[i] for i in random.integers(len(pool), size=rows)] for name, pool in pools.items()}
    )
    table = table.with_columns(category=pl.col("text").cast(pl.String).cast(pl.Categorical))
    roles = {"time": "day", "group": "text", "test": table.reverse()} if with_roles else {}
    assert fw.audit(table, np.r_[0, 1, random.integers(classes, size=rows - 2)], **roles).leaks == []
