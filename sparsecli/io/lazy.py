"""A sequence whose items are made each time that they are asked for, and never kept."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Lazy(Sequence[T]):
    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._numbers, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, number: Any) -> Any:
        return self._make(self._numbers[number])

    def __iter__(self) -> Iterator[T]:
        # A generator keeps the sequence alive, and with it any file that it reads.
        for number in self._numbers:
            yield self._make(number)


def lazy_map(function: Callable[[T], R], items: Sequence[T]) -> Sequence[R]:
    """Return the function's result for each item: lazily if the items are lazy, else as a list."""
    if isinstance(items, Lazy):
        return Lazy(len(items), lambda number: function(items[number]))
    return list(map(function, items))
