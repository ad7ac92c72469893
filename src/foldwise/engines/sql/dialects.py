"""How each database spells each operation.

A template is SQL in which `a`, `b` and `c` stand for the arguments and `p_name` for the parameter `name`. Numbers and
times are doubles, and booleans are SQL's own. `lowering.py` refuses what a dialect has no template for.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from foldwise.errors import FoldwiseError, did_you_mean

_LARGEST = repr(sys.float_info.max)
# The logarithms, a hair on the safe side, past which a double overflows or rounds to zero.
_OVERFLOW, _UNDERFLOW = "709.7827128933", "-745.1332191019"
_DAYS = "FLOOR(a / 864e8)"
_DECIMAL = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$'"
_WHOLE = "WHEN ABS(a) < 9223372036854775808e0 AND a = FLOOR(a) THEN CAST(CAST(a AS BIGINT) AS TEXT)"
_DATE_PARTS = {"year": "YEAR", "month": "MONTH", "day": "DAY", "day_of_year": "DOY", "week": "WEEK"}
_ARITHMETIC = {"add": "a + b", "subtract": "a - b", "multiply": "a * b", "divide": "a / b", "power": "POWER(a, b)"}


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str  # SQLGlot's
    title: str
    templates: Mapping[str, str]
    inlines: bool = False  # whether its planner pastes a subquery's expressions into each of their uses
    max_columns: int = sys.maxsize
    max_name_bytes: int = sys.maxsize
    raises_out_of_range: bool = False


def _nulling_infinities(finite: str) -> dict[str, str]:
    """For databases whose arithmetic overflows quietly. `finite` tests the expression in its braces."""
    guarded = {f"guarded {op}": f"CASE WHEN {finite.format(sql)} THEN {sql} END" for op, sql in _ARITHMETIC.items()}
    return guarded | {
        "finite": f"CASE WHEN {finite.format('a')} THEN a END",
        "read number": f"CASE WHEN {finite.format('CAST(a AS DOUBLE)')} THEN CAST(a AS DOUBLE) END",
    }


def _in_range(logarithm: str, result: str) -> str:
    return f"WHEN {logarithm} < {_UNDERFLOW} THEN 0 WHEN {logarithm} < {_OVERFLOW} THEN {result} END"


_COMMON = {
    **_ARITHMETIC,
    **{
        part: f"CAST(EXTRACT({field} FROM CAST('1970-01-01' AS DATE) + CAST({_DAYS} AS INT)) AS DOUBLE)"
        for part, field in _DATE_PARTS.items()
    },
    "read boolean": "CAST(a AS BOOLEAN)",
    "read text": "CAST(a AS TEXT)",
    "as number": "CAST(a AS DOUBLE)",
    "as double": "CAST(a AS DOUBLE)",
    "as text": "CAST(a AS TEXT)",
    "as boolean": "a = 1",
    "same": "a IS NOT DISTINCT FROM b",
    "nonzero": "NULLIF(a, 0)",
    "abs": "ABS(a)",
    "floor": "FLOOR(a)",
    "sqrt": "CASE WHEN a >= 0 THEN SQRT(a) END",
    "log": "CASE WHEN a > 0 THEN LN(a) END",
    # The last factor undoes the rounding of 1 + a.
    "log1p": "CASE WHEN 1 + a = 1 THEN a WHEN a > -1 THEN LN(1 + a) * (a / (1 + a - 1)) END",
    "exp": f"CASE {_in_range('a', 'EXP(a)')}",
    "sin": "SIN(a)",
    "cos": "COS(a)",
    "atan2": "ATAN2(a + 0, b + 0)",
    "least": "CASE WHEN a <= b THEN a WHEN a > b THEN b END",
    "greatest": "CASE WHEN a >= b THEN a WHEN a < b THEN b END",
    "equal": "a = b",
    "less": "a < b",
    "less_equal": "a <= b",
    "not": "NOT a",
    "and": "a AND b",
    "or": "a OR b",
    "is_null": "a IS NULL",
    "coalesce": "COALESCE(a, b)",
    "where": "CASE WHEN a THEN b ELSE c END",
    "to_text": f"CASE {_WHOLE} ELSE CAST(a AS TEXT) END",
    "length": "CAST(LENGTH(a) AS DOUBLE)",
    "slice": "SUBSTRING(a, p_first, p_length)",
    "starts_with": "STARTS_WITH(a, p_text)",
    "ends_with": "ENDS_WITH(a, p_text)",
    "contains": "CONTAINS(a, p_text)",
    "digits": "CAST(NULLIF(a, '') AS DOUBLE)",
    "field": "SPLIT_PART(a, '|', p_number)",
}

_DUCKDB = {
    "read durations": "EPOCH(a)",
    **_COMMON,
    **_nulling_infinities("ISFINITE({})"),
    "read time": "CAST(EPOCH_US(CAST(a AS TIMESTAMP)) AS DOUBLE)",
    "read zoned time": "CAST(EPOCH_US(CAST(a AS TIMESTAMPTZ)) AS DOUBLE)",
    "write time": "MAKE_TIMESTAMP(CAST(TRUNC(a) AS BIGINT))",
    "write zoned time": "MAKE_TIMESTAMPTZ(CAST(TRUNC(a) AS BIGINT))",
    "local_time": "CAST(EPOCH_US(TIMEZONE(p_zone, MAKE_TIMESTAMPTZ(CAST(FLOOR(a) AS BIGINT)))) AS DOUBLE)",
    "to_number": f"CASE WHEN REGEXP_MATCHES(a, {_DECIMAL}) AND ISFINITE(TRY_CAST(a AS DOUBLE)) "
    "THEN TRY_CAST(a AS DOUBLE) END",
    "lower": "LOWER(a)",
    "strip": "TRIM(a, ' ' || CHR(9) || CHR(10) || CHR(13))",
    "hash": "CAST(CAST('0x' || SUBSTRING(MD5(a), 1, 12) AS BIGINT) AS DOUBLE)",
    "count_matches": "CAST(LEN(REGEXP_EXTRACT_ALL(a, p_pattern)) AS DOUBLE)",
    "fields": "CASE WHEN REGEXP_MATCHES(a, p_pattern) "
    r"THEN REGEXP_REPLACE(a, p_pattern, '\1|\2|\3|\4|\5|\6|\7|\8') END",
    "rows": "SELECT * FROM (SELECT UNNEST(CAST(CAST(p_json AS JSON) AS TEXT[][])) AS item)",
    "cell": "item[p_index + 1]",
}

_POSTGRES_EPOCH = "CASE WHEN ISFINITE({0}) THEN CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS DOUBLE PRECISION) END"
_POSTGRES_TIME = "CAST('1970-01-01' AS TIMESTAMP) + TRUNC(a) * INTERVAL '1 MICROSECOND'"
# PostgreSQL raises on overflow and underflow, so each has to be foreseen.
_POSTGRES = {
    "read durations": "CAST(EXTRACT(EPOCH FROM a) AS DOUBLE)",
    **_COMMON,
    **{
        f"guarded {op}": f"CASE WHEN ABS(a) < 1 OR ABS(b) < 1 THEN a {sign} b "
        f"WHEN ABS(a / 2 {sign} b / 2) <= {sys.float_info.max / 2!r} THEN a {sign} b END"
        for op, sign in (("add", "+"), ("subtract", "-"))
    },
    "guarded multiply": f"CASE WHEN a = 0 OR b = 0 THEN a * b {_in_range('LN(ABS(a)) + LN(ABS(b))', 'a * b')}",
    "guarded divide": f"CASE WHEN a = 0 THEN a / b {_in_range('LN(ABS(a)) - LN(ABS(b))', 'a / b')}",
    **{
        f"{op} within": f"CASE WHEN ABS(a) < p_least THEN 0 WHEN ABS(a) <= p_most THEN {_ARITHMETIC[op]} END"
        for op in ("multiply", "divide")
    },
    "guarded power": "CASE WHEN a = 0 THEN CASE WHEN b >= 0 THEN POWER(a, b) END "
    "WHEN a < 0 AND b <> FLOOR(b) THEN NULL "
    + _in_range("SIGN(b) * LEAST(GREATEST(ABS(b), 1e-99), 1e99) * LN(ABS(a))", "POWER(a, b)"),
    "read number": f"CASE WHEN ABS(CAST(a AS DOUBLE)) <= {_LARGEST} THEN CAST(a AS DOUBLE) END",
    "read time": _POSTGRES_EPOCH.format("CAST(a AS TIMESTAMP)"),
    "read zoned time": _POSTGRES_EPOCH.format("CAST(a AS TIMESTAMPTZ)"),
    "write time": _POSTGRES_TIME,
    "write zoned time": f"TIMEZONE('UTC', {_POSTGRES_TIME})",
    "local_time": f"CAST(EXTRACT(EPOCH FROM TIMEZONE(p_zone, TIMEZONE('UTC', {_POSTGRES_TIME}))) * 1000000 AS DOUBLE)",
    "as number": "CAST(CAST(a AS INT) AS DOUBLE)",
    "same": "ARRAY[a] = ARRAY[b]",  # unlike IS NOT DISTINCT FROM, this can be a hash join
    "to_number": f"CASE WHEN NOT a ~ {_DECIMAL} THEN NULL "
    "WHEN a ~ '[eE][+-]?0*[1-9][0-9]{4}' THEN CASE WHEN a ~ '[eE]-|^[-+.0]*[eE]' THEN 0 END "  # too long for a DECIMAL
    "WHEN ABS(CAST(a AS DECIMAL)) < 2.48e-324 THEN 0 "
    f"WHEN ABS(CAST(a AS DECIMAL)) <= {_LARGEST} THEN CAST(a AS DOUBLE) END",
    # ICU knows every alphabet whatever the database's locale, but treats two letters by their context.
    "lower": """(LOWER(TRANSLATE(a, 'İΣ', 'iσ') COLLATE "und-x-icu") COLLATE "default")""",  # noqa: RUF001
    "strip": "BTRIM(a, ' ' || CHR(9) || CHR(10) || CHR(13))",
    "ends_with": "RIGHT(a, LENGTH(p_text)) = p_text",
    "contains": "STRPOS(a, p_text) > 0",
    "hash": "CAST(CAST(CAST('x' || SUBSTRING(MD5(a), 1, 12) AS BIT(48)) AS BIGINT) AS DOUBLE)",
    "count_matches": "CAST(REGEXP_COUNT(a, p_pattern) AS DOUBLE)",
    "fields": "ARRAY_TO_STRING(REGEXP_MATCH(a, p_pattern), '|', '')",
    "rows": "SELECT * FROM JSONB_ARRAY_ELEMENTS(p_json) AS item",
    "cell": "JSONB_ARRAY_ELEMENT_TEXT(item, p_index)",
}

_SQLITE_DAY = f"{_DAYS} * 86400, 'unixepoch'"
_SQLITE_FRACTION = "IIF(SUBSTRING(a, 20, 1) = '.', CAST(SUBSTRING(a, 20) AS REAL), 0)"
# SQLite's own functions stop at milliseconds, and would take a number for a Julian day.
_SQLITE_EPOCH = (
    f"CASE WHEN TYPEOF(a) = 'text' THEN ROUND((JULIANDAY(a) - 2440587.5) * 86400 - {_SQLITE_FRACTION}) * 1e6 "
    f"+ ROUND({_SQLITE_FRACTION} * 1e6) END"
)
_SQLITE_TIME = "DATETIME(FLOOR(a / 1e6), 'unixepoch') || PRINTF('.%06d', a - FLOOR(a / 1e6) * 1e6)"
# A cast alone reads any word, and the empty cells of an imported file, as 0.
_SQLITE_NUMBER = "CASE WHEN ({}) AND ABS(CAST(a AS REAL)) < 1e999 THEN CAST(a AS REAL) END"
_SQLITE_TAKEN = "MIN(most, LENGTH(rest) - LENGTH(LTRIM(rest, characters)))"
_SQLITE = {
    **_COMMON,
    **_nulling_infinities("ABS({}) < 1e999"),
    **{
        part: f"CAST(STRFTIME('{code}', {_SQLITE_DAY}) AS REAL)"
        for part, code in (("year", "%Y"), ("month", "%m"), ("day", "%d"), ("day_of_year", "%j"))
    },
    "week": f"FLOOR((STRFTIME('%j', {_SQLITE_DAY}, '-3 days', 'weekday 4') + 6) / 7.0)",
    "read number": _SQLITE_NUMBER.format("a = CAST(a AS REAL)"),
    "read boolean": "CASE WHEN LOWER(a) IN ('1', '1.0', 'true') THEN 1 "
    "WHEN LOWER(a) IN ('0', '0.0', 'false') THEN 0 END",
    "read time": _SQLITE_EPOCH,
    "read zoned time": _SQLITE_EPOCH,
    "write time": _SQLITE_TIME,
    "write zoned time": f"{_SQLITE_TIME} || '+00:00'",
    "same": "a IS b",
    "to_number": _SQLITE_NUMBER.format("a = CAST(a AS REAL) OR a = CAST(a AS INTEGER)"),
    "to_text": f"CASE {_WHOLE} "
    + " ".join(f"WHEN CAST(PRINTF('{form}', a) AS REAL) = a THEN PRINTF('{form}', a)" for form in ("%.15g", "%.16g"))
    + " WHEN a IS NOT NULL THEN PRINTF('%!.17g', a) END",
    # LOWER knows only ASCII, so other text is walked a character at a time.
    "lower": """CASE WHEN LENGTH(a) = LENGTH(CAST(a AS BLOB)) THEN LOWER(a) ELSE (
        WITH RECURSIVE walk(done, rest) AS (
            SELECT '', a UNION ALL
            SELECT done || SUBSTRING(SUBSTRING(rest, 1, 1) || p_small, INSTR(p_capitals, SUBSTRING(rest, 1, 1)) + 1, 1),
                SUBSTRING(rest, 2)
            FROM walk WHERE rest <> '')
        SELECT done FROM walk WHERE rest = '') END""",
    "strip": "TRIM(a, CHAR(32, 9, 10, 13))",
    "starts_with": "INSTR(a, p_text) = 1",
    "ends_with": "SUBSTRING(a, -LENGTH(p_text), LENGTH(p_text)) = p_text",
    "contains": "INSTR(a, p_text) > 0",
    "count_characters": """(
        WITH RECURSIVE walk(found, inside, rest) AS (
            SELECT 0.0, 0, a UNION ALL
            SELECT found + (rest GLOB p_start AND NOT (inside AND p_runs)), rest GLOB p_start, SUBSTRING(rest, 2)
            FROM walk WHERE rest <> '')
        SELECT found FROM walk WHERE rest = '')""",
    "fields": f"""(
        WITH RECURSIVE steps(number, characters, fewest, most, kept, ending, next_number, blanks) AS MATERIALIZED (
            SELECT key, {", ".join(f"value ->> {index}" for index in range(7))} FROM JSON_EACH(p_pattern)),
        walk(reached, done, rest) AS (
            SELECT 0, '', a UNION ALL
            SELECT IIF({_SQLITE_TAKEN} < fewest, next_number, reached + 1),
                done || IIF({_SQLITE_TAKEN} < fewest, blanks, SUBSTRING(rest, 1, kept * {_SQLITE_TAKEN}) || ending),
                IIF({_SQLITE_TAKEN} < fewest, rest, SUBSTRING(rest, {_SQLITE_TAKEN} + 1))
            FROM walk JOIN steps ON number = reached)
        SELECT '["' || REPLACE(done, '|', '","') || '"]' FROM walk
        WHERE rest = '' AND reached = JSON_ARRAY_LENGTH(p_pattern))""",
    "field": "JSON_EXTRACT(a, '$[' || (p_number - 1) || ']')",
    "rows": "SELECT * FROM JSON_EACH(p_json)",
    "cell": "JSON_EXTRACT(value, '$[' || p_index || ']')",
}

_SPARK_EPOCH = "CAST('1970-01-01' AS TIMESTAMP_NTZ)"
_SPARK_MICROSECONDS = f"CAST(CAST({{}} - {_SPARK_EPOCH} AS DECIMAL(19, 6)) * 1000000 AS DOUBLE)"
_SPARK_TIME = f"{_SPARK_EPOCH} + MAKE_DT_INTERVAL(0, 0, 0, 0.000001) * CAST(a AS BIGINT)"
_SPARK_EXPONENT = "CAST(SUBSTRING_INDEX(CAST(a AS STRING), 'E', -1) AS INT)"
_SPARK = {
    **_COMMON,
    **_nulling_infinities(f"ABS({{}}) <= {_LARGEST}"),
    "read time": _SPARK_MICROSECONDS.format("CAST(a AS TIMESTAMP_NTZ)"),
    "read zoned time": "CAST(UNIX_MICROS(CAST(a AS TIMESTAMP_LTZ)) AS DOUBLE)",
    "write time": _SPARK_TIME,
    "write zoned time": "TIMESTAMP_MICROS(CAST(a AS BIGINT))",
    "local_time": _SPARK_MICROSECONDS.format(f"CONVERT_TIMEZONE('UTC', p_zone, {_SPARK_TIME})"),
    "floor": "CASE WHEN ABS(a) < 1e18 THEN FLOOR(a) ELSE a END",  # FLOOR gives a BIGINT
    "log1p": "LOG1P(a)",
    "to_number": f"CASE WHEN a RLIKE {_DECIMAL} AND ABS(TRY_CAST(a AS DOUBLE)) <= {_LARGEST} "
    "THEN TRY_CAST(a AS DOUBLE) END",
    # Java turns to exponents sooner than Python, and spells them differently.
    "to_text": f"CASE {_WHOLE} WHEN ABS(a) BETWEEN 1e-4 AND 1e16 "
    "THEN REGEXP_REPLACE(CAST(CAST(a AS DECIMAL(38, 21)) AS STRING), '0+$', '') "
    f"ELSE REGEXP_REPLACE(CAST(a AS STRING), '([.]0)?E.*', '') || FORMAT_STRING('e%+03d', {_SPARK_EXPONENT}) END",
    "lower": "LOWER(TRANSLATE(a, 'İΣ', 'iσ'))",  # noqa: RUF001
    "strip": r"BTRIM(a, ' \t\n\r')",
    "starts_with": "STARTSWITH(a, p_text)",
    "ends_with": "ENDSWITH(a, p_text)",
    "hash": "CAST(CONV(SUBSTRING(MD5(a), 1, 12), 16, 10) AS DOUBLE)",
    "count_matches": "CAST(REGEXP_COUNT(a, p_pattern) AS DOUBLE)",
    "fields": "CASE WHEN a RLIKE p_pattern THEN REGEXP_REPLACE(a, p_pattern, '$1|$2|$3|$4|$5|$6|$7|$8') END",
    "rows": "SELECT * FROM (SELECT EXPLODE(FROM_JSON(p_json, 'ARRAY<ARRAY<STRING>>')) AS item)",
    "cell": "item[p_index]",
}

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("duckdb", "DuckDB", _DUCKDB),
        Dialect("postgres", "PostgreSQL", _POSTGRES, True, 1664, max_name_bytes=63, raises_out_of_range=True),
        Dialect("sqlite", "SQLite", _SQLITE, True, 2000),
        Dialect("spark", "Spark SQL", _SPARK),
    )
}


def dialect_named(name: str) -> Dialect:
    by_spelling = DIALECTS | {dialect.title.lower(): dialect for dialect in DIALECTS.values()}
    if (found := by_spelling.get(str(name).lower())) is None:
        raise FoldwiseError(f"There is no SQL dialect {name!r}.{did_you_mean(str(name), DIALECTS)}")
    return found


class Inexpressible(Exception):
    """What a dialect cannot do, in words that follow "cannot"."""

    def __init__(self, what: str, step: str | None = None) -> None:
        super().__init__(what)
        self.step = step
