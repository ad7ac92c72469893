"""Writes loans.csv and new_loans.csv beside this script. The data is synthetic: no row describes a real person."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

LABELLED_ROWS = 3_000
NEW_ROWS = 20
BRANCHES = 500
PURPOSE_RISK = {"car": -0.3, "home improvement": -0.2, "education": 0.0, "debt consolidation": 0.3, "business": 0.7}
HOUSING_RISK = {"own": -0.4, "mortgage": -0.1, "rent": 0.3}
MISSING_SHARE = {"income": 0.06, "credit_score": 0.04, "housing": 0.03}


def make_loans(rows: int, seed: int = 0) -> pl.DataFrame:
    """Risk depends on debt over income, the time between the two dates and the branch, which reward good features."""
    random = np.random.default_rng(seed)
    applied_on = np.datetime64(date(2022, 1, 1)) + np.sort(random.integers(0, 3 * 365, rows))
    days_as_customer = random.gamma(1.3, 700, rows).astype(int)
    income = random.lognormal(10.8, 0.6, rows).round(-2)
    debt_ratio = random.beta(2, 4, rows)
    credit_score = random.normal(680, 60, rows).clip(300, 850).round()
    busyness = 1 / (np.arange(BRANCHES) + 10)
    branch = random.choice(BRANCHES, rows, p=busyness / busyness.sum())
    branch[random.choice(LABELLED_ROWS, BRANCHES, replace=False)] = np.arange(BRANCHES)
    purpose = random.choice(list(PURPOSE_RISK), rows)
    housing = random.choice(list(HOUSING_RISK), rows, p=[0.2, 0.4, 0.4])
    log_odds = (
        -2.0
        + 5.5 * (debt_ratio - debt_ratio.mean())
        - 0.7 * np.log((days_as_customer + 30) / 700)
        - 0.008 * (credit_score - 680)
        + random.normal(0, 0.9, BRANCHES)[branch]
        + [PURPOSE_RISK[name] for name in purpose]
        + [HOUSING_RISK[name] for name in housing]
    )
    loans = pl.DataFrame(
        {
            "application_id": [f"A{number}" for number in 100_000 + random.permutation(rows)],
            "applied_on": applied_on,
            "customer_since": applied_on - days_as_customer,
            "branch": [f"B{number:03}" for number in random.permutation(BRANCHES)[branch]],
            "purpose": purpose,
            "housing": housing,
            "income": income.astype(int),
            "debt": (income * debt_ratio).round(2),
            "amount": random.lognormal(9.2, 0.6, rows).round(-2).astype(int),
            "credit_score": credit_score.astype(int),
            "defaulted": np.where(random.random(rows) < 1 / (1 + np.exp(-log_odds)), "yes", "no"),
        }
    )
    return loans.with_columns(
        pl.when(pl.Series(random.random(rows) >= share)).then(name) for name, share in MISSING_SHARE.items()
    )


if __name__ == "__main__":
    folder = Path(__file__).parent
    loans = make_loans(LABELLED_ROWS + NEW_ROWS)
    loans.head(LABELLED_ROWS).write_csv(folder / "loans.csv")
    loans.tail(NEW_ROWS).drop("defaulted").write_csv(folder / "new_loans.csv")
