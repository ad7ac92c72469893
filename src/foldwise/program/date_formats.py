"""Dates written as text: finding a column's one format, and reading the column with it.

A format spells the date only, such as "%d/%m/%Y". A time of day and a UTC offset may follow it in any value.
"""

import functools
import re
from datetime import UTC, datetime
from typing import Any

import polars as pl

from foldwise.errors import FoldwiseError

ISO = "iso"

_MONTH = r"[A-Za-z]{3,9}"
# The shape that a value must have, and every format that it could then mean.
_FORMATS_BY_SHAPE = {
    r"\d{4}-\d\d?-\d\d?": [ISO],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d{4}\.\d\d\.\d\d": ["%Y.%m.%d"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d-\d\d-\d\d": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d\.\d\d\.\d\d": ["%d.%m.%y"],
    rf"\d\d? {_MONTH} \d{{4}}": ["%d %B %Y"],
    rf"\d\d?-{_MONTH}-\d{{4}}": ["%d-%B-%Y"],
    rf"\d\d?-{_MONTH}-\d\d": ["%d-%B-%y"],
    rf"\d\d?{_MONTH}\d{{4}}": ["%d%B%Y"],
    rf"{_MONTH} \d\d?, \d{{4}}": ["%B %d, %Y"],
    rf"{_MONTH} \d\d? \d{{4}}": ["%B %d %Y"],
}
_CLOCKS = ["%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_ENDINGS = ["", *(gap + clock + zone for zone in ("", "%#z", " UTC") for clock in _CLOCKS for gap in (" ", "T", ", "))]

_SHAPE_SAMPLE = 200
_SHAPES_REMEMBERED = 1000
_SPELLING_BY_SHAPE: dict[tuple[tuple[str, ...], str], str | None] = {}
_FIRST_MOMENT = datetime(1000, 1, 1, tzinfo=UTC)  # "%Y" would otherwise read "24" as the year 24
_LAST_TWO_DIGIT_YEAR = 2049


def infer_format(
    values: pl.Series, *, prefer: str | None = None, least_share: float = 1.0, remedy: str = "Give its format"
) -> str | None:
    """The one format that reads at least `least_share` of the values, or None if they are not dates.

    Where day and month could be either way round, the order of the format `prefer` decides. Without one
    this raises, and the message ends with `remedy`.
    """
    present = values.drop_nulls().cast(pl.String)
    candidates = _candidates(present, least_share)
    if not candidates:
        return None
    distinct = present.unique(maintain_order=True).str.strip_chars()
    distinct = distinct.filter(distinct != "")
    readable = {format: parse_times(distinct, format).is_not_null() for format in candidates}
    most = max(read.sum() for read in readable.values())
    best = [format for format, read in readable.items() if read.sum() == most]
    by_any = pl.select(pl.any_horizontal(readable.values())).to_series()
    if not most or by_any.sum() < least_share * len(distinct):
        return None
    if by_any.sum() > most:
        stray = distinct.filter(by_any & ~readable[best[0]])[0]
        raise FoldwiseError(
            f"Column {values.name!r} mixes date formats: most values read as {best[0]}, but not {stray!r}. "
            "Write its dates one way."
        )
    if len(best) > 1 and prefer:
        best = [format for format in best if format[:2] == prefer[:2]] or best
    if len(best) > 1:
        raise FoldwiseError(
            f"Column {values.name!r} has ambiguous dates: {distinct[0]!r} could have the day or the month first. "
            f"{remedy}: {' or '.join(map(repr, best))}."
        )
    return best[0]


def parse_times(values: pl.Series, format: str, zoned: bool | None = None) -> pl.Series:
    """Microsecond datetimes, null where unreadable. They are in UTC if any value has an offset.

    `zoned` reads only the values with an offset, or only those without.
    """
    text = values.cast(pl.String).str.strip_chars()
    date = "%Y-%m-%d" if format == ISO else format
    spellings = _spellings(date, zoned)
    likeliest = _likeliest(spellings, text.first(ignore_nulls=True))
    # A column written one way takes one pass. Each further spelling sees only what the earlier ones left.
    micros = _parse(text, likeliest or date)
    any_offset = likeliest is not None and _has_offset(likeliest)
    micros = micros if likeliest else micros.clear(len(micros))
    for spelling in spellings:
        if micros.null_count() == text.null_count():
            break
        unread = (micros.is_null() & text.is_not_null()).arg_true()
        read = _parse(text.gather(unread), spelling)
        if read.null_count() < len(read):
            any_offset |= _has_offset(spelling)
            micros = micros.scatter(unread, read)
    times = _within_plausible_years(micros.cast(pl.Datetime("us")), date).alias(values.name)
    return times.dt.replace_time_zone("UTC") if any_offset else times


def _candidates(present: pl.Series, least_share: float) -> list[str]:
    """The formats of the commonest shape in a sample, which turns most other text away at little cost."""
    sample = present.gather_every(len(present) // _SHAPE_SAMPLE + 1).str.strip_chars()
    sample = sample.filter(sample != "")
    if sample.is_empty() or sample.str.contains(r"^\w+[-/. ]\w+[-/., ]+\d\d|^\d+[A-Za-z]+\d{4}").sum() < max(
        1, least_share * len(sample) / 2
    ):
        return []
    matches = {shape: sample.str.contains(rf"^{shape}($|[ T,])").sum() for shape in _FORMATS_BY_SHAPE}
    commonest = max(matches, key=matches.__getitem__)
    return _FORMATS_BY_SHAPE[commonest] if matches[commonest] else []


@functools.lru_cache(64)
def _spellings(date: str, zoned: bool | None) -> tuple[str, ...]:
    has_clock = any(code in date for code in ("%H", "%I", "%T", "%R", "%s", "%+"))
    spellings = (date + ending for ending in ([""] if has_clock else _ENDINGS))
    return tuple(spelling for spelling in spellings if zoned in (None, _has_offset(spelling)))


def _has_offset(spelling: str) -> bool:
    return spelling.endswith(("z", "UTC", "%+"))


def _likeliest(spellings: tuple[str, ...], first: Any) -> str | None:
    """The spelling of the first value, remembered by that value's shape because trials are slow."""
    shape = spellings, re.sub(r"\d", "0", first or "")
    if _SPELLING_BY_SHAPE.get(shape) is None:
        if len(_SPELLING_BY_SHAPE) > _SHAPES_REMEMBERED:
            _SPELLING_BY_SHAPE.clear()
        trial = pl.Series([first], dtype=pl.String)
        _SPELLING_BY_SHAPE[shape] = next((x for x in spellings if not _parse(trial, x).has_nulls()), None)
    return _SPELLING_BY_SHAPE.get(shape)


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    try:
        return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical()
    except pl.exceptions.PolarsError as error:
        raise FoldwiseError(f"{spelling!r} is not a date format. One that is: '%d/%m/%Y'.") from error


def _within_plausible_years(times: pl.Series, format: str) -> pl.Series:
    time, earliest = pl.lit(times), times.to_physical().min()
    if "%y" in format:
        time = pl.when(time.dt.year() > _LAST_TWO_DIGIT_YEAR).then(time.dt.offset_by("-100y")).otherwise(time)
    elif not isinstance(earliest, int) or earliest >= _FIRST_MOMENT.timestamp() * 1e6:
        return times
    return pl.select(pl.when(time >= _FIRST_MOMENT.replace(tzinfo=None)).then(time)).to_series()
