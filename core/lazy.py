"""Fields of a frozen dataclass, and patterns, that are worked out only if somebody uses them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


@dataclass(frozen=True)
class Later(Generic[T]):
    """Stands in for the value of a `Lazy` field until it is first read."""

    make: Callable[[], T]


class Lazy(Generic[T]):
    """A field that takes a value or a `Later`. With no `default`, it must be given."""

    def __init__(self, default: Callable[[], T] | None = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: T | Later[T]) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None and self._default is None:  # `dataclass` is asking for the default
            raise AttributeError(self._name)
        if instance is None:
            return Later(self._default)  # type: ignore[arg-type, return-value]
        value: Any = vars(instance)[self._name]
        if isinstance(value, Later):
            value = vars(instance)[self._name] = value.make()
        return value  # type: ignore[no-any-return]


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        compiled = re.compile(self._source, self._flags)
        return vars(self).setdefault(name, getattr(compiled, name))


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """`re.compile` at first use. A range as wide as Chinese takes a millisecond to compile."""
    return cast(re.Pattern[str], _LazyPattern(source, flags))
