"""A plot's axis. Positions are percentages, so plots stretch with the page while their text keeps its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypeGuard

_MOST_STEPS = 6
_LEAST_RELATIVE_SPAN = 1e-9  # anything narrower is rounding error
_UNITS = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]


def is_known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float = 1.0  # between ticks
    is_share: bool = False

    @classmethod
    def over(cls, values: Iterable[float | None], is_share: bool = False) -> Self:
        known = list(filter(is_known, values)) or [0.0]
        low, high = min(known), max(known)
        if high - low <= _LEAST_RELATIVE_SPAN * abs(high):
            high += abs(high) or 1.0
        least_step = (high - low) / _MOST_STEPS
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next((power * factor for factor in (1, 2, 5) if power * factor >= least_step), power * 10)
        # An end grows to the next tick only if that is near.
        return cls(min(low, round(low / step) * step), max(high, round(high / step) * step), step, is_share)

    @classmethod
    def around(cls, intervals: Iterable[tuple[float | None, float | None]]) -> Self:
        """Covers each value, give or take its error."""
        known = [(value, error if is_known(error) else 0.0) for value, error in intervals if is_known(value)]
        return cls.over(value + side * error for value, error in known for side in (-1, 1))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        multiples = range(math.floor(self.low / self.step), math.ceil(self.high / self.step) + 1)
        values = (multiple * self.step for multiple in multiples)
        return [(self.at(value), self._label(value)) for value in values if 0 <= self.at(value) <= 100]

    def at(self, value: float) -> float:
        """From 0 at the low end to 100 at the high end."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def _label(self, value: float) -> str:
        if self.is_share:
            return f"{100 * value:.10g}%"
        largest = min(max(-self.low, self.high), 10 * self.step)  # a unit must not need more than one decimal
        size, unit = next(((size, unit) for size, unit in _UNITS if largest >= size), (1, ""))
        return f"{value / size:.11g}{unit}" if value else "0"
