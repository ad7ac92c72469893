"""The columns as the search sees them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.program.values import Floats, Positions
from foldwise.search.cells import binned
from foldwise.search.profile import Profile


@dataclass(eq=False)
class Variable:
    name: str
    profile: Profile
    values: Floats  # numbers without nulls, or the codes of a category

    @property
    def numeric(self) -> bool:
        return self.profile.kind == "number"

    @cached_property
    def codes(self) -> Positions:
        return np.unique(self.values, return_inverse=True)[1]

    def cells(self, count: int) -> Positions:
        return binned(self.values, count) if self.numeric and self.profile.distinct > count else self.codes
