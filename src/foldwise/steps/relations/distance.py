"""Distances over the Earth's surface."""

import math
from collections.abc import Sequence
from typing import Literal

from foldwise.errors import FoldwiseError
from foldwise.program.expression import Expr, literal
from foldwise.program.operations import NUMERIC
from foldwise.program.scope import Scope
from foldwise.program.step import Step

EARTH_RADIUS = {"km": 6371.0088, "miles": 6371.0088 / 1.609344}  # the mean radius
_RADIAN = math.pi / 180

Point = Sequence[str | float]


class Distance(Step):
    """Adds the great-circle distance between two points. A latitude past 90 or a longitude past 360 raises.

    The Earth is taken as a sphere of radius 6,371.0088 km. `unit` is "km" or "miles".

    Args:
        start, end: Each is (latitude, longitude) in degrees, as column names or as numbers.
        into: The new column's name, by default `distance_<unit>`.

    Examples:
        >>> table = pl.DataFrame({"lat": [48.86], "lon": [2.35]})
        >>> features = fw.Recipe([fw.Distance(("lat", "lon"), (51.51, -0.13))]).fit_transform(table)
        >>> features.select(pl.all().round(2)).to_dict(as_series=False)
        {'lat': [48.86], 'lon': [2.35], 'distance_km': [343.47]}
    """

    start: Point
    end: Point
    unit: Literal["km", "miles"] = "km"
    into: str | None = None

    async def fit(self, scope: Scope) -> None:
        (north, east), (to_north, to_east) = _point(self.start, scope), _point(self.end, scope)
        along, across = ((gap * (_RADIAN / 2)).sin() for gap in (to_north - north, to_east - east))
        haversine = along * along + (north * _RADIAN).cos() * (to_north * _RADIAN).cos() * (across * across)
        half_angle = haversine.sqrt().atan2((1 - haversine).clip(0).sqrt())
        scope.add({self.into or f"distance_{self.unit}": half_angle * (2 * EARTH_RADIUS[self.unit])})


def _point(point: Point, scope: Scope) -> tuple[Expr, Expr]:
    if not isinstance(point, list | tuple) or len(point) != 2:
        raise FoldwiseError(f"a point is (latitude, longitude), as column names or numbers, not {point!r}")
    return _degrees(point[0], "latitude", 90, scope), _degrees(point[1], "longitude", 360, scope)


def _degrees(given: str | float, kind: str, most: int, scope: Scope) -> Expr:
    rule = f"a {kind} must be from -{most} to {most} degrees"
    if isinstance(given, str):
        x = scope.select(given, NUMERIC)[given]
        return x.require(x.abs() <= most, rule, step=scope.step)
    if not abs(given) <= most:
        raise FoldwiseError(f"{rule}, not {given}")
    return literal(given)
