"""Leak-proof feature engineering for tables: one recipe for batches, single rows, SQL and Spark.

The public names are listed in `__init__.pyi`. Each is imported on first use, so start-up pays only for what is needed.
"""

import sys
from types import ModuleType

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the `audit` package would otherwise hide the `audit` function.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
