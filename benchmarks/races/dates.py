from functools import partial

import holidays
import numpy as np
import pandas as pd
import polars as pl
from skrub import ApplyToCols, DatetimeEncoder, ToDatetime

import foldwise as fw
from benchmarks.harness import resampled
from benchmarks.race import Native, Race

PARTS = ["year", "month", "day", "weekday", "hour"]
SPELLING = "%d/%m/%Y %H:%M"
WHEN = pl.col("InvoiceDate")
invoices = partial(resampled, "online_retail", columns=["InvoiceDate"])


def spelt(rows):
    return invoices(rows).select(WHEN.dt.strftime(SPELLING))


def zoned(rows):
    return invoices(rows).select(WHEN.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/London"))


def hired(rows):
    first = resampled("employee_salaries", rows)["date_first_hired"].str.to_datetime("%m/%d/%Y")
    return invoices(rows).with_columns(hired=first)


def parts_in_polars(X, y):
    return X.select(getattr(WHEN.dt, part)().alias(part) for part in PARTS)


def parts_in_pandas(X, y):
    return pd.DataFrame({part: getattr(X["InvoiceDate"].dt, part) for part in PARTS})


def cycles_in_polars(X, y):
    angles = {"month": WHEN.dt.month() * (2 * np.pi / 12), "hour": WHEN.dt.hour() * (2 * np.pi / 24)}
    return X.select(getattr(x, wave)().alias(part + wave) for part, x in angles.items() for wave in ("sin", "cos"))


def age_in_polars(X, y):
    def day_code(date):
        return date.dt.year() * 10_000 + date.dt.month().cast(pl.Int32) * 100 + date.dt.day()

    return X.with_columns(age=(day_code(WHEN) - day_code(pl.col("hired"))) // 10_000)


def holidays_in_pandas(X, y):
    days = X["InvoiceDate"].dt.normalize()
    calendar = holidays.country_holidays("GB", years=range(days.min().year - 1, days.max().year + 2))
    known = pd.DatetimeIndex(sorted(calendar))
    following, latest = known[known.searchsorted(days)], known[known.searchsorted(days, side="right") - 1]
    return pd.DataFrame({"on": days.isin(known), "to": (following - days).dt.days, "since": (days - latest).dt.days})


PART_PEERS = {
    "skrub": ApplyToCols(DatetimeEncoder(add_weekday=True, add_total_seconds=False)),
    "Polars": Native("polars", parts_in_polars),
    "pandas": Native("pandas", parts_in_pandas),
}

RACES = [
    Race(
        "ParseDates",
        spelt,
        [fw.ParseDates("InvoiceDate", "%d/%m/%Y")],
        {
            "skrub": ApplyToCols(ToDatetime(SPELLING)),
            "Polars": Native("polars", lambda X, y: X.select(WHEN.str.to_datetime(SPELLING))),
        },
    ),
    Race("DateParts", invoices, [fw.DateParts(parts=PARTS)], PART_PEERS),
    Race("DateParts, zoned", zoned, [fw.DateParts(parts=PARTS)], PART_PEERS),
    Race(
        "DateParts, cyclic",
        invoices,
        [fw.DateParts(cyclic=["month", "hour"])],
        {"Polars": Native("polars", cycles_in_polars)},
    ),
    Race(
        "DateGap, age",
        hired,
        [fw.DateGap("hired", "InvoiceDate", "years")],
        {"Polars": Native("polars", age_in_polars)},
    ),
    Race("Holidays", invoices, [fw.Holidays("InvoiceDate", "GB")], {"pandas": Native("pandas", holidays_in_pandas)}),
]
