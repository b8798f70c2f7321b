"""Matching options to methods, so that none is ever dropped silently."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from sparsecli.errors import OptionError, verbatim

T = TypeVar("T")


def given(**options: Any) -> dict[str, Any]:
    """Return the options that were set: those that are neither None nor False."""
    return {
        key: value for key, value in options.items() if value is not None and value is not False
    }


def choose(registry: Mapping[str, T], name: str, keyword: str = "method") -> T:
    """Return the registry's entry for `name`, which is the value of the option `keyword`."""
    if name not in registry:
        raise OptionError(
            f"`{keyword}` must be one of {', '.join(registry)}, not {verbatim(repr(name))}"
        )
    return registry[name]


def accepted(method: Callable[..., Any]) -> set[str]:
    """Return the keywords that a method takes."""
    return set(inspect.signature(method).parameters)


def refuse(unused: Iterable[str], where: str) -> None:
    """Fail if there are any `unused` options."""
    for keyword in unused:
        raise OptionError(f"`{keyword}` has no effect {where}; leave it out")


def configure(method: Callable[..., T], options: Mapping[str, Any], where: str) -> T:
    """Return a method made from its options, and refuse those that it does not take."""
    refuse((keyword for keyword in options if keyword not in accepted(method)), where)
    return method(**options)
