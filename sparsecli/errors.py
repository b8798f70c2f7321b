"""Our exceptions. A message is one line that gives the cause and the way out."""

import math
from collections.abc import Iterator
from contextlib import contextmanager


class SparsecliError(ValueError):
    """An input that cannot be used."""


class OptionError(SparsecliError):
    """An option that is out of range, or that the chosen method would ignore."""


class MismatchError(SparsecliError):
    """An input and a dictionary that are each sound, but do not go together."""


class ClusterError(SparsecliError):
    """Trouble with a Dask cluster, which ends a batch since it is no one input's fault."""


class SparsecliWarning(UserWarning):
    """A result that is usable but falls short of what was asked."""


@contextmanager
def explaining(message: str) -> Iterator[None]:
    """Codecs raise exceptions of every kind on bad data."""
    try:
        yield
    except (SparsecliError, MemoryError):
        raise
    except Exception as error:
        raise SparsecliError(f"{message} ({error or type(error).__name__})") from error


def flag(keyword: str) -> str:
    """The command-line spelling of a keyword."""
    return "--" + {"lam": "lambda", "n_atoms": "atoms"}.get(keyword, keyword).replace("_", "-")


def require_at_least(least: float, /, **options: float | None) -> None:
    for keyword, value in options.items():
        if value is not None and not least <= value < math.inf:
            raise OptionError(f"{flag(keyword)} must be finite and at least {least}, not {value}")


def require_positive(**options: float | None) -> None:
    for keyword, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise OptionError(f"{flag(keyword)} must be finite and above 0, not {value}")
