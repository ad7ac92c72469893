"""Hashing and crossing categories. Neither learns anything, so any number of levels will do."""

from typing import Literal

from foldwise.errors import FoldwiseError
from foldwise.program.builders import scatter, where
from foldwise.program.expression import Expr, apply
from foldwise.program.limits import MAX_WIDTH, check_whole
from foldwise.program.operations import Type
from foldwise.program.scope import Scope
from foldwise.program.selectors import Columns, categorical
from foldwise.program.step import Outputs, Step
from foldwise.program.values import label
from foldwise.steps.categories.levels import DISCRETE
from foldwise.steps.conversion import Conversion

MAX_BUCKETS = 2**32


class Hash(Conversion):
    """Sends each level to a bucket: the first 48 bits of its MD5 digest, modulo `buckets`.

    The digest is that of the UTF-8 text, so the bucket is the same on every engine. Nothing is learned.

    Args:
        output: "indicators" gives the columns `<column>_hash_<n>`, all zeros for a null. "codes" gives the bucket's
            number, and nulls stay null.
        keep_original: Leaves the column in place, and names the codes `<column>_hash`.

    Examples:
        >>> table = pl.DataFrame({"user": ["ann", "bo", "ann"]})
        >>> features = fw.Recipe([fw.Hash("user", 256, output="codes")]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'user': [150.0, 134.0, 150.0]}
    """

    columns: Columns = categorical()
    buckets: int = 256
    output: Literal["indicators", "codes"] = "indicators"
    accepts = DISCRETE
    suffix = "hash"

    def check(self) -> None:
        super().check()
        check_whole("buckets", self.buckets, 2, MAX_BUCKETS if self.output == "codes" else MAX_WIDTH)

    async def convert(self, name: str, x: Expr, scope: Scope) -> Outputs:
        code = apply("hash", x.as_text()) % self.buckets
        if self.output == "codes":
            return code
        indicators = scatter(self.buckets, [(code, 1)]).picks()
        return {f"{name}_hash_{number}": column for number, column in enumerate(indicators)}


class Cross(Step):
    """Adds a text column with a level for each combination of the columns' levels, such as "red | small".

    Null is written "missing". Different combinations never share a level, whatever text they hold.

    Text that holds "|", or is the word "missing", is written `|<length>|<text>`.

    Args:
        into: The new column's name, by default `<a>_x_<b>`.

    Examples:
        >>> table = pl.DataFrame({"colour": ["red", "blue"], "size": ["S", None]})
        >>> features = fw.Recipe([fw.Cross(["colour", "size"])]).fit_transform(table)
        >>> features.to_dict(as_series=False)
        {'colour': ['red', 'blue'], 'size': ['S', None], 'colour_x_size': ['red | S', 'blue | missing']}
    """

    columns: Columns
    into: str | None = None

    async def fit(self, scope: Scope) -> None:
        columns = scope.select(self.columns, DISCRETE)
        if len(columns) < 2:
            raise FoldwiseError(f"it needs two or more columns, but was given {list(columns)}")
        crossed = apply("concat", *map(_unambiguous, columns.values()), separator=" | ")
        scope.add({self.into or "_x_".join(columns): crossed})


def _unambiguous(x: Expr) -> Expr:
    """The level as text. One that could pass for a separator or for null is written `|<length>|<text>`."""
    if x.type is Type.TEXT:
        counted = apply("concat", "", x.length().as_text(), x, separator="|")
        x = where(x.contains("|") | (x == label(None)), counted, x)
    return x.as_text().fill_null(label(None))
