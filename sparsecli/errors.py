"""Our exceptions. A message is one line that gives the cause and the way out.

A message names an option by its Python keyword in backticks, as in "`max_error`" or
"`method='ksvd'`". The command line shows those as --max-error and --method ksvd. Text that is not
ours, such as a file's name, goes through `verbatim`, so that it is never taken for a keyword.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MARKUP = re.compile(r"``|`(?P<keyword>\w+)(?:=(?P<value>[^`]+))?`")
# The options that have no unit, by the most that could make sense. More is a slip of the hand.
_MOST = {
    keyword: most
    for most, keywords in {
        1e3: "strength chroma tol steps zoom grid aperture immersion",
        1e4: "jobs",
        1e6: "voxel_size wavelength kernel_size gaussian disk motion "
        "dilate stride downscale patch_size eta_factor nonzeros groups",
        1e9: "iterations batch_size learning_rate size",
        1e15: "count joint",
    }.items()
    for keyword in keywords.split()
}


def verbatim(text: object) -> str:
    """Return text escaped so that a message shows it just as it is."""
    return str(text).replace("`", "``")


def flag(keyword: str) -> str:
    """Return the command-line spelling of a keyword."""
    return "--" + {"lam": "lambda", "n_atoms": "atoms"}.get(keyword, keyword).replace("_", "-")


def with_keywords(message: str) -> str:
    """Return a message as Python shows it."""
    return _MARKUP.sub(lambda found: found[0] if found["keyword"] else "`", message)


def with_flags(message: str) -> str:
    """Return a message as the command line shows it."""

    def spell(found: re.Match[str]) -> str:
        if not found["keyword"]:
            return "`"
        value = "" if found["value"] in (None, "True") else " " + found["value"].strip("'")
        return flag(found["keyword"]) + value

    return _MARKUP.sub(spell, message)


class SparsecliError(ValueError):
    """An input that cannot be used."""

    @property
    def message(self) -> str:
        """Return the message as it was written, for `with_flags` or for another message."""
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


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
    """Turn any exception into ours, with `message`. Codecs raise every kind on bad data."""
    try:
        yield
    except (SparsecliError, MemoryError):
        raise
    except Exception as error:
        raise SparsecliError(f"{message} ({verbatim(error) or type(error).__name__})") from error


def require_sane(keyword: str, value: float, most: float = sys.float_info.max) -> None:
    """Refuse NaN, infinity, and what is past `most` or the option's own limit."""
    if not abs(value) <= (most := min(most, _MOST.get(keyword, most))):
        limit = f" and at most {most:g}" if most < sys.float_info.max else ""
        raise OptionError(f"`{keyword}` must be finite{limit}, not {value}")


def require_at_least(least: float, /, **options: float | None) -> None:
    for keyword, value in options.items():
        if value is not None:
            require_sane(keyword, value)
            if value < least:
                raise OptionError(f"`{keyword}` must be at least {least}, not {value}")


def require_positive(**options: float | None) -> None:
    for keyword, value in options.items():
        if value is not None:
            require_sane(keyword, value)
            if value <= 0:
                raise OptionError(f"`{keyword}` must be above 0, not {value}")
