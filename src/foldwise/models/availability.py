"""Methods that only some objects of a class have, which scikit-learn tests for with `hasattr`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from foldwise.errors import FoldwiseError

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Unavailable(FoldwiseError, AttributeError):
    """This object lacks the method, and the message says why."""


class _Conditional:
    def __init__(self, method: Callable[..., Any], reason_absent: Callable[[Any], str | None]) -> None:
        self.method = method
        self.reason_absent = reason_absent

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and (message := self.reason_absent(instance)):
            raise Unavailable(message)
        return self.method.__get__(instance, owner)


def only_if(reason_absent: Callable[[Any], str | None]) -> Callable[[_Method], _Method]:
    """Like scikit-learn's `available_if`, but the check gives the reason why the method is absent, or None."""

    def decorate(method: _Method) -> _Method:
        return cast(_Method, _Conditional(method, reason_absent))

    return decorate
