"""Dates written as text: finding a column's one format, and reading the column with it.

A format spells the date only, such as "%d/%m/%Y". A time of day and a UTC offset may follow it in any value.
Two-digit years run from 1950, unless the format ends with another first year, as "%d/%m/%y from 1930" does.
"""

import functools
import re
from datetime import UTC, datetime

import polars as pl

from foldwise.errors import FoldwiseError

ISO = "iso"

_MONTH = r"[A-Za-z]{3,9}"
_YEAR = r"(1[89]|20)\d\d"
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
    # A month stands for its first day.
    rf"{_YEAR}-\d\d": ["%Y-%m"],
    rf"{_YEAR}/\d\d": ["%Y/%m"],
    rf"{_YEAR}M\d\d": ["%YM%m"],
    rf"\d\d?/{_YEAR}": ["%m/%Y"],
    rf"\d\d-{_YEAR}": ["%m-%Y"],
    rf"{_MONTH} {_YEAR}": ["%B %Y"],
    rf"{_MONTH}-{_YEAR}": ["%B-%Y"],
    rf"{_YEAR} {_MONTH}": ["%Y %B"],
    rf"{_YEAR}-{_MONTH}": ["%Y-%B"],
}
_CLOCKS = ["%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_ENDINGS = ["", *(gap + clock + zone for zone in ("", "%#z", " UTC") for clock in _CLOCKS for gap in (" ", "T", ", "))]

# In ASCII, since Unicode's classes take milliseconds to compile, for each column.
_LIKE_A_DATE = r"(?-u)^\w+[-/. ]\w+[-/., ]+\d\d|^\w+[-/ ]?\d{4}|^\d{4}[-/ M]\w"
_SHAPE_SAMPLE = 200
_SHAPES_REMEMBERED = 1000
_SPELLING_BY_SHAPE: dict[tuple[tuple[str, ...], str], str | None] = {}
_FIRST_MOMENT = datetime(1000, 1, 1, tzinfo=UTC)  # "%Y" would otherwise read "24" as the year 24
_USUAL_FIRST_YEAR = 1950
# A two-digit year further ahead than this is as likely to be a century earlier.
_YEARS_AHEAD = 10


def infer_format(
    values: pl.Series, *, prefer: str | None = None, least_share: float = 1.0, remedy: str = "Give its format"
) -> str | None:
    """The one format that reads at least `least_share` of the values, or None if they are not dates.

    Where day and month could be either way round, the order of the format `prefer` decides. Without one
    this raises, as it does where two-digit years could be in either century. The message ends with `remedy`.
    """
    pattern = infer_pattern(values, prefer=prefer, least_share=least_share, remedy=remedy)
    return pattern and with_century(values, pattern, remedy=remedy)


def split_first_year(format: str) -> tuple[str, int]:
    """The strftime pattern of a format, and the first of the hundred years that two digits stand for."""
    found = re.fullmatch(r"(.*%y.*) from (\d{4})", format)
    return (found[1], int(found[2])) if found else (format, _USUAL_FIRST_YEAR)


def with_century(values: pl.Series, format: str, trained: str | None = None, remedy: str = "Give its format") -> str:
    """The format, with a first year for two-digit years if the values call for one. A `trained` format's holds.

    Raises:
        FoldwiseError: A value such as "14/03/46" would lie in the future, though it could be a birthday.
    """
    if "%y" not in format or split_first_year(format)[0] != format:
        return format
    if trained and "%y" in trained:
        return format + trained.removeprefix(split_first_year(trained)[0])
    years = parse_times(values, format).dt.year()
    if not years.count():
        return format
    earliest, latest, this_year = years[years.arg_min() or 0], years[years.arg_max() or 0], datetime.now(UTC).year
    if latest > this_year + _YEARS_AHEAD or (latest > this_year and earliest < 2000):
        choices = (f"{format} from {this_year - 99}", f"{format} from {_USUAL_FIRST_YEAR if earliest < 2000 else 2000}")
        raise FoldwiseError(
            f"Column {values.name!r} has two-digit years: {values[years.arg_max() or 0]!r} could be in "
            f"{latest - 100} or {latest}. "
            + remedy
            + f": {choices[0]!r} if no date is in the future, or {choices[1]!r}."
        )
    # The hundred years lie around the training dates, so that a later "46" among birthdays is 1946.
    first_year = max((earliest + latest) // 2 - 50, this_year - 99)
    return format if first_year >= _USUAL_FIRST_YEAR else f"{format} from {first_year}"


def infer_pattern(
    values: pl.Series, *, prefer: str | None = None, least_share: float = 1.0, remedy: str = "Give its format"
) -> str | None:
    """As `infer_format`, but without settling the century of two-digit years."""
    present = values.drop_nulls().cast(pl.String)
    candidates = _candidates(present, least_share)
    if not candidates:
        return None
    distinct = present.unique(maintain_order=True).str.strip_chars()
    distinct = distinct.filter(distinct != "")
    if _are_seasons(distinct):
        return None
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
            + remedy
            + f": {' or '.join(map(repr, best))}."
        )
    return best[0]


def parse_times(values: pl.Series, format: str, zoned: bool | None = None) -> pl.Series:
    """Microsecond datetimes, null where unreadable. They are in UTC if any value has an offset.

    `zoned` reads only the values with an offset, or only those without.
    """
    text = values.cast(pl.String).str.strip_chars()
    date, first_year = split_first_year("%Y-%m-%d" if format == ISO else format)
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
    times = _within_plausible_years(micros.cast(pl.Datetime("us")), date, first_year).alias(values.name)
    return times.dt.replace_time_zone("UTC") if any_offset else times


def _are_seasons(distinct: pl.Series) -> bool:
    """Whether the values are spans of two years, such as "2010-11" and "2011-12", rather than months."""
    parts = distinct.head(_SHAPE_SAMPLE).str.extract_groups(r"^\d\d(\d\d)[-/](\d\d)$").struct.unnest().cast(pl.Int64)
    return len(distinct) > 1 and bool(((parts[:, 0] + 1) % 100 == parts[:, 1]).fill_null(False).all())


def _candidates(present: pl.Series, least_share: float) -> list[str]:
    """The formats of the commonest shape in a sample, which turns most other text away at little cost."""
    sample = present.gather_every(len(present) // _SHAPE_SAMPLE + 1).str.strip_chars()
    sample = sample.filter(sample != "")
    least = max(1, least_share * len(sample) / 2)
    if sample.is_empty() or sample.str.contains(_LIKE_A_DATE).sum() < least:
        return []
    matches = {shape: sample.str.contains(rf"^{shape}($|[ T,])").sum() for shape in _FORMATS_BY_SHAPE}
    commonest = max(matches, key=matches.__getitem__)
    return _FORMATS_BY_SHAPE[commonest] if matches[commonest] >= least else []


@functools.lru_cache(64)
def _spellings(date: str, zoned: bool | None) -> tuple[str, ...]:
    has_clock = any(code in date for code in ("%H", "%I", "%T", "%R", "%s", "%+"))
    spellings = (date + ending for ending in ([""] if has_clock else _ENDINGS))
    return tuple(spelling for spelling in spellings if zoned in (None, _has_offset(spelling)))


def _has_offset(spelling: str) -> bool:
    return spelling.endswith(("z", "UTC", "%+"))


def _likeliest(spellings: tuple[str, ...], first: object) -> str | None:
    """The spelling of the first value, remembered by that value's shape because trials are slow."""
    shape = spellings, re.sub(r"\d", "0", str(first or ""))
    if _SPELLING_BY_SHAPE.get(shape) is None:
        if len(_SPELLING_BY_SHAPE) > _SHAPES_REMEMBERED:
            _SPELLING_BY_SHAPE.clear()
        trial = pl.Series([first], dtype=pl.String)
        found = next((x for x in spellings if not _parse(trial, x).has_nulls()), None)
        if found and (fraction := re.search(r":00\.((?:000){1,3})(?!0)", shape[1])):
            found = found.replace("%.f", f".%{len(fraction[1])}f")  # a fixed length is read several times faster
        _SPELLING_BY_SHAPE[shape] = found
    return _SPELLING_BY_SHAPE.get(shape)


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    try:
        return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical()
    except pl.exceptions.PolarsError as error:
        raise FoldwiseError(f"{spelling!r} is not a date format. One that is: '%d/%m/%Y'.") from error


def _within_plausible_years(times: pl.Series, format: str, first_year: int) -> pl.Series:
    time, earliest = pl.lit(times), times.to_physical().min()
    if "%y" in format:
        centuries_late = (time.dt.year() - first_year) // 100
        time = time.dt.offset_by(pl.format("{}y", -100 * centuries_late))
    elif not isinstance(earliest, int) or earliest >= _FIRST_MOMENT.timestamp() * 1e6:
        return times
    return pl.select(pl.when(time >= _FIRST_MOMENT.replace(tzinfo=None)).then(time)).to_series()
