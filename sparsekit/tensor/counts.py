"""Support for both ``x.nnz``, as in SciPy, and ``x.nnz()``, as in Paddle."""

from collections.abc import Callable
from typing import Any, overload


class Count(int):
    """An integer that can be called, and then returns itself as a plain int."""

    __slots__ = ()

    def __call__(self) -> int:
        return int(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class counted:
    """A decorator that makes ``x.method`` a `Count`. On the class it stays a function."""

    def __init__(self, method: Callable[[Any], int]) -> None:
        self.method, self.__doc__ = method, method.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Callable[[Any], int]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Count: ...
    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self.method if instance is None else Count(self.method(instance))
