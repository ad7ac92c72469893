"""Numbers as people write them: "1.234,5", "(12)", "$1,200", "12 kg", "$1.5M"."""

import polars as pl

# The power of ten that each suffix stands for.
_POWERS = {
    **dict.fromkeys(["k", "K", "thousand"], 3),
    **dict.fromkeys(["m", "M", "MM", "mn", "million"], 6),
    **dict.fromkeys(["b", "B", "bn", "billion"], 9),
}
# Without a currency, "5m" is metres and "300 K" is kelvin.
_SCALE = r"(?<scale>[kKMB]| k| ?(?:mn|bn|thousand|million|billion))"
_MONEY_SCALE = rf" ?(?<scale>{'|'.join(sorted(_POWERS, key=len, reverse=True))})"
# A word counts as a unit only after a digit and a space: "4G", "1st" and "1. Married" are labels.
_UNIT = r"(?: ?(?<sign>[%‰\p{Sc}])| (?<word>[\p{L}°][\p{L}°/²³]*))"
_NUMBER = r"(?<number>[-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?)"
_MONEY = rf"^(?<before>[-+]?)(?<sign>\p{{Sc}}) ?{_NUMBER}(?:{_MONEY_SCALE})?$"
_MONEY_LAST = rf"^{_NUMBER}{_MONEY_SCALE} ?(?<sign>\p{{Sc}})$"
_MEASURE = rf"^{_NUMBER}{_SCALE}?{_UNIT}?$"


def _pattern(decimal: str) -> str:
    """Matches a number with this decimal mark, whose digits may be grouped by threes or, as in India, by twos."""
    group = "[., ']".replace(decimal, "")
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


def split_units(text: pl.Series) -> pl.DataFrame:
    """Each value's `bare` number with a plain sign, its `unit` or currency, and the `power` of ten of its suffix.

    The last two are null where there is none. Text that is no such number is its own `bare`.
    """
    value = pl.lit(text).str.normalize("NFKC").str.replace_all(r"\s+", " ").str.strip_chars()
    value = value.str.replace_many(["\u2212", "\u2019"], ["-", "'"]).str.replace(r"^(\p{Sc}) ?\(", "($1")
    value = value.str.replace(r"^\((.+)\)$|^([\d., ']+)-$", "-$1$2")
    value = value.str.replace(_MONEY_LAST, "${sign}${number}${scale}")
    parts = pl.select(value=value).with_columns(
        money=pl.col("value").str.extract_groups(_MONEY), measure=pl.col("value").str.extract_groups(_MEASURE)
    )
    money, measure = pl.col("money").struct, pl.col("measure").struct
    return parts.select(
        bare=pl.coalesce(money["before"] + money["number"], measure["number"], "value"),
        unit=pl.coalesce(money["sign"], measure["sign"], measure["word"]),
        power=pl.coalesce(money["scale"], measure["scale"]).str.strip_chars().replace_strict(_POWERS, default=None),
    )


def is_same_unit(units: pl.Series, unit: str | None) -> pl.Series:
    """Whether each is `unit` or absent. "1 year" has the unit of "2 years"."""
    plural = r"(\p{L}{3})s$"
    singular = None if unit is None else pl.Series([unit]).str.replace(plural, "$1")[0]
    return units.is_null() | units.str.replace(plural, "$1").eq_missing(singular)


def fits(bare: pl.Series, decimal: str) -> pl.Series:
    """Whether each value is a number with this decimal mark."""
    return bare.str.contains(_PATTERNS[decimal])


def proven_decimal(bare: pl.Series) -> str | None:
    """The mark that more values fit. "1,5" and "1.234,5" prove a comma; "1,234" and "12" prove nothing."""
    with_point, with_comma = (fits(bare, decimal).sum() for decimal in ".,")
    if with_point == with_comma:
        return None
    return "." if with_point > with_comma else ","


def plain_digits(bare: pl.Series, decimal: str) -> pl.Series:
    """The numbers as a program writes them, null where a value is not a number."""
    digits = pl.lit(bare).str.replace_all("[., ']".replace(decimal, ""), "").str.replace(",", ".", literal=True)
    return pl.select(pl.when(fits(bare, decimal)).then(digits)).to_series().alias(bare.name)
